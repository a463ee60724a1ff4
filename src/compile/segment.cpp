#include "compile/segment.hpp"

#include <ranges>
#include <typeinfo>

#include "graph/cell.hpp"
#include "graph/deferral.hpp"

namespace xg::compiler {
namespace {

/// A call in the key starts with one of these, or with the address of an op or of its type.
enum Tag : std::uint8_t { view, shifted_view, variable_read };

std::uint64_t word_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

[[gnu::noinline]] std::optional<Cut> cut_of(const Node& head) {
  if (head.writes) return std::nullopt;
  PoolVector<Array*> operands;
  for (const Tensor& input : head.inputs()) operands.push_back(&node_of(input));
  for (Node* output = head.head; output != nullptr; output = output->next_output) operands.push_back(output);
  const std::span<Array* const> all = operands;
  return head.op->cut(ComputeContext(*head.op, all.first(head.input_count), all.subspan(head.input_count)));
}

auto addresses_of(const Tensors& tensors) {
  return [&tensors](Id number) { return word_of(&node_of(tensors[number])); };
}

}  // namespace

Segment::Segment(std::uint8_t waiting_level, bool inputs_are_frozen)
    : level(waiting_level), frozen(inputs_are_frozen) {
  frame.variables.reserve(32);
}

Segment::~Segment() {
  for (const Tensor& value : values | std::views::reverse) {
    if (value.defined()) detail::abandon(node_of(value));
  }
}

[[gnu::always_inline]] inline void Segment::add_layout(const Array& layout) {
  words.push_back((layout.rank() << 16) + (static_cast<int>(layout.dtype) << 8) + (layout.row_major ? 1 : 0));
  for (const Index extent : layout.shape) words.push_back(extent);
  for (Index axis = 0; axis < layout.rank() && !layout.row_major; ++axis)
    words.push_back(layout.strides[axis]);
}

void Segment::add_op(const OpHandle& op, const Node* head) {
  const Op& called = *op;
  if (head != nullptr && head->is_view) {
    // To a program, a view is its layout, whichever op made it.
    words.push_back(head->has_offset ? shifted_view : view);
    add_layout(*head);
    if (head->has_offset) frame.offsets.push_back(head->payload);
  } else if (!called.traits().pure) {
    words.push_back(word_of(&typeid(called)));
    const std::optional<Cut> cut = head != nullptr ? cut_of(*head) : std::nullopt;
    words.push_back((called.traits().overwrites ? 2 : 0) + (cut ? 1 : 0));
    if (cut) {
      // The op is bound on each run, but the program is built round its cut.
      words.insert(words.end(), cut->inputs.begin(), cut->inputs.end());
      words.insert(words.end(), cut->outputs.begin(), cut->outputs.end());
    }
    for (const Node* output = head; output != nullptr; output = output->next_output) add_layout(*output);
    frame.ops.push_back(op);
  } else if (op.use_count() == 0) {
    words.push_back(word_of(&called));
  } else {
    words.push_back(word_of(&typeid(called)));
    compared.push_back(&called);
  }
}

Id Segment::number_of(const Variable& variable) {
  const auto id_of = [this](Id number) { return frame.variables[number].id(); };
  Id& entry = variable_numbers_.entry(variable.id(), id_of);
  if (entry != none) return entry;
  const auto number = static_cast<Id>(latest_reads.size());
  frame.variables.push_back(variable);
  latest_reads.push_back(none);
  variable_numbers_.added(entry = number, id_of);
  add_layout(node_of(detail::Access::cell(variable).layout));
  return number;
}

Id Segment::find_input(const Node& node) {
  return input_numbers_.entry(word_of(&node), addresses_of(inputs));
}

Id Segment::add_input(Node& node, Varies varies) {
  const auto number = static_cast<Id>(inputs.size());
  inputs.push_back(detail::handle_to(node));
  input_varies.push_back(varies);
  input_numbers_.entry(word_of(&node), addresses_of(inputs)) = number;
  input_numbers_.added(number, addresses_of(inputs));
  return number;
}

Id Segment::add_outside_operand(Node& node) {
  if (const Id known = find_input(node); known != none) return known;
  // A number in the function is a new node on each call, and nearly always the same number.
  const bool is_literal = node.rank() == 0 && is_ours(node) && node.order > start;
  words.push_back(is_literal ? 1 : 0);
  add_layout(node);
  has_outside_history |= node.variable != 0 || (is_ours(node) && node.head->differentiable);
  return add_input(node, frozen ? Varies::never : is_literal ? Varies::seldom : Varies::freely);
}

[[gnu::always_inline]] inline void Segment::add_operand(Array* operand, const Variable* written) {
  Id code = none;
  if (written != nullptr) {
    const Id variable = number_of(*written);
    latest_reads[variable] = none;
    code = (4 * variable) + mutable_variable;
  } else if (Node& node = node_of(operand); holds(node)) {
    code = (4 * static_cast<Id>(node.payload)) + made_here;
  } else {
    code = (4 * add_outside_operand(node)) + from_outside;
  }
  operands.push_back(code);
  words.push_back(code);
}

void Segment::end_call(Call call) {
  call.operands_end = static_cast<std::uint32_t>(operands.size());
  call.words_end = static_cast<std::uint32_t>(words.size());
  calls.push_back(call);
}

void Segment::add_call(Tensor head, Index output_count, Written written) {
  Node& node = node_of(head);
  add_op(node.op, &node);
  words.push_back((Index{node.input_count} << 32) + (output_count << 2) + (node.differentiable ? 2 : 0) +
                  (node.op->traits().pure ? 1 : 0));
  for (std::size_t i = 0; i < node.input_count; ++i) {
    Node* const input = node.inputs()[i].defined() ? &node_of(node.inputs()[i]) : nullptr;
    if (input != nullptr && holds(*input)) ++pending_readers[input->payload];
    add_operand(input, written.empty() ? nullptr : written[i]);
  }
  end_call({.kind = Call::op,
            .first_value = static_cast<Id>(values.size()),
            .output_count = static_cast<Id>(output_count),
            .order = node.order});
  for (Node* output = &node; output != nullptr; output = output->next_output) {
    output->payload = std::ssize(values);
    pending_readers.push_back(0);
    values.push_back(output == &node ? std::exchange(head, {}) : detail::handle_to(*output));
  }
}

void Segment::add_write(OpHandle op, detail::Arrays inputs_read, Written written) {
  add_op(op, nullptr);
  words.push_back(inputs_read.size() << 32);
  for (std::size_t i = 0; i < inputs_read.size(); ++i) add_operand(inputs_read[i], written[i]);
  end_call({.kind = Call::write,
            .index = static_cast<Id>(write_ops.size()),
            .first_value = static_cast<Id>(values.size()),
            .order = detail::Recording::current()->now()});
  write_ops.push_back(std::move(op));
}

Id Segment::add_placeholder(const Array& layout) {
  Node& node = node_of(values.emplace_back(detail::waiting_node(level, layout)));
  pending_readers.push_back(0);
  return static_cast<Id>(node.payload = std::ssize(values) - 1);
}

const Tensor& Segment::read(const Variable& variable) {
  const Id number = number_of(variable);
  Id& latest = latest_reads[number];
  if (latest == none) {
    latest = add_placeholder(node_of(detail::Access::cell(variable).layout));
    node_of(values[latest]).variable = variable.id();
    words.push_back(variable_read);
    words.push_back(number);
    end_call({.kind = Call::read,
              .index = number,
              .first_value = latest,
              .output_count = 1,
              .order = node_of(values[latest]).order});
  }
  return values[latest];
}

Tensor Segment::add_argument(const Array& layout) {
  end_call({.kind = Call::argument, .first_value = add_placeholder(layout), .output_count = 1});
  return values.back();
}

Program Segment::program(std::span<const Tensor> results) const {
  Program program;
  const auto as_input = [&](const Tensor& input) {
    return program.inputs.emplace_back(
        program.add_root(node_of(input), Home::input, std::ssize(program.inputs)));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i)
    program.values[as_input(inputs[i])].varies = input_varies[i];
  program.variables.resize(frame.variables.size());
  const auto add_version = [&](Id variable, Home home) {
    return program.add_root(node_of(detail::Access::cell(frame.variables[variable]).layout), home, variable);
  };
  Ids ids(values.size());  // By number.
  Id bound = 0;

  for (std::size_t position = 0; position < calls.size(); ++position) {
    const Call& call = calls[position];
    if (call.kind == Call::argument) {
      ids[call.first_value] = as_input(values[call.first_value]);
      continue;
    }
    Instruction& instruction = program.instructions.emplace_back();
    if (call.kind == Call::read) {
      VariableUse& use = program.variables[call.index];
      if (use.latest == none) use.snapshot = add_version(call.index, Home::snapshot);
      ids[call.first_value] =
          program.add_view(use.latest == none ? use.snapshot : use.latest, node_of(values[call.first_value]));
      instruction = {.outputs = {ids[call.first_value]}, .variable = call.index, .is_view = true};
      continue;
    }

    const std::span<const Id> codes = operands_of(*this, position);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const Id number = codes[i] / 4;
      if (codes[i] % 4 != mutable_variable) {
        instruction.inputs.push_back(codes[i] % 4 == made_here ? ids[number] : program.inputs[number]);
        continue;
      }
      VariableUse& use = program.variables[number];
      if (use.latest == none) use.latest = use.old_state = add_version(number, Home::old_state);
      instruction.inputs.push_back(use.latest);
      instruction.written.resize(codes.size(), none);
      instruction.written[i] = use.latest = add_version(number, Home::arena);
    }

    instruction.op = call.kind == Call::write ? write_ops[call.index] : node_of(values[call.first_value]).op;
    for (Id number = call.first_value; number < call.first_value + call.output_count; ++number) {
      const Node& output = node_of(values[number]);
      instruction.is_view = output.is_view;
      instruction.declared_constant |= output.declared_constant;
      ids[number] = instruction.outputs.emplace_back(
          output.is_view ? program.add_view(instruction.inputs[0], output) : program.add_root(output));
      if (!output.has_offset) continue;
      program.shifts.push_back({program.values[ids[number]].shift, output.dtype});
      program.values[ids[number]].shift = static_cast<Id>(program.shifts.size()) - 1;
    }
    if (instruction.op->traits().pure) continue;
    if (instruction.is_view) {
      program.values[program.root_of(instruction.outputs[0])].name = instruction.op->name();
    } else {
      instruction.bound = bound++;
      instruction.cut = program.cut_of(instruction);
    }
  }
  for (const Tensor& result : results) program.results.push_back(ids[node_of(result).payload]);
  return program;
}

}  // namespace xg::compiler
