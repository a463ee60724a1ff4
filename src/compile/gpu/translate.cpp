#include "compile/gpu/translate.hpp"

#include <algorithm>
#include <deque>

#include "compile/gpu/choice.hpp"
#include "compile/gpu/lowering.hpp"
#include "compile/patterns.hpp"
#include "compile/step.hpp"

namespace xg::compiler::gpu {
namespace {

bool is_supplied(const Value& root) { return root.home != Home::arena && root.home != Home::constant; }

/// Calls `visit(instruction, is_final)` in the order in which they run.
void for_each_instruction(const Program& program, const auto& visit) {
  for (const Instruction& instruction : program.instructions) visit(instruction, false);
  for (const Stage& stage : program.final_writes) {
    for (const Instruction& instruction : stage.instructions) visit(instruction, true);
  }
}

/// Brings the inputs to the host, computes there, and sends the rest back.
void run_on_host(const Instruction& instruction, const Frame& frame, std::span<const Place> places,
                 const Addresses& addresses) {
  const Index no_shift = 0;
  std::deque<kernels::Block> blocks;
  std::vector<std::byte*> data(places.size());
  Operands operands;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const kernels::Extent extent = kernels::extent_of(places[i]);
    std::byte* start = blocks.emplace_back(extent.bytes()).data();
    if (i < instruction.inputs.size() && extent.bytes() > 0)
      download(start, addresses.of(places[i]) + extent.begin, extent.bytes());
    data[i] = start - extent.begin;
    operands.layouts.push_back(places[i]);
    operands.addresses.push_back({&data[i], &no_shift});
  }
  Step::resolve(instruction, std::move(operands))->run(frame, 0);
  for (std::size_t i = instruction.inputs.size(); i < places.size(); ++i) {
    if (places[i].size > 0) upload(addresses.of(places[i]), data[i], places[i].bytes());
  }
}

class Translator {
 public:
  Translator(const Program& program, const Offsets& offsets, const TranslateOptions& options)
      : program_(program),
        offsets_(offsets),
        options_(options),
        planner_(options.fuses),
        roots_(program.values.size()),
        variables_(program.variables.size()) {}

  Translation run() && {
    for_each_instruction(program_,
                         [&](const Instruction& instruction, bool is_final) { add(instruction, is_final); });
    result_.plan = std::move(planner_).finish();
    std::ranges::stable_partition(result_.ports, &Port::is_written);
    return std::move(result_);
  }

 private:
  Place place_root(Id id) {
    const Value& root = program_.values[id];
    if (root.home == Home::arena) return planner_.scratch(root.layout);
    if (root.home == Home::constant) return planner_.constant(program_.literals[root.position].array());
    // A Variable that is written in place has all of its values at one address.
    std::optional<int> unshared;
    std::optional<int>& alias =
        root.home == Home::input || root.home == Home::result ? unshared : variables_[root.position];
    const int memory = planner_.external(alias);
    alias = alias.value_or(memory);
    result_.ports.push_back({root.home, root.position, id, memory});
    return {root.layout, memory, 0};
  }

  std::vector<Place> places(const Ids& values) {
    std::vector<Place> found;
    for (const Id value : values) {
      if (value == none) continue;
      std::optional<Place>& root = roots_[program_.root_of(value)];
      if (!root) root = place_root(program_.root_of(value));
      found.push_back({program_.layout(value), root->memory, root->offset + offsets_.of_values[value]});
    }
    return found;
  }

  void add(const Instruction& instruction, bool is_final) {
    const OpHandle& op =
        instruction.bound == none ? instruction.op : (*options_.frame)->ops[instruction.bound];
    Lowering call{*op, planner_, places(instruction.inputs), places(instruction.outputs),
                  places(instruction.written)};
    for (const Id input : instruction.inputs) {
      const Value& root = program_.root(input);
      call.is_one.push_back(root.home == Home::input && root.position < std::ssize(options_.is_one) &&
                            options_.is_one[root.position]);
    }
    std::vector<Place> all = call.in;
    for (const auto* made : {&call.out, &call.next}) all.insert(all.end(), made->begin(), made->end());
    planner_.begin(op->name(), is_final);

    constexpr std::array families{lower_pointwise, lower_copies, lower_reductions, lower_indexing,
                                  lower_products,  lower_pools,  lower_draws,      lower_updates};
    const auto is_ordinary = [](const Place& place) { return place.size > 0 && computes(place.dtype); };
    if (is_built_in(*op) && std::ranges::all_of(all, is_ordinary) &&
        std::ranges::any_of(families, [&](auto lower) { return lower(call); })) {
      if (instruction.bound != none && has_region(*op))
        result_.built_in_ops.emplace_back(instruction.bound, op);
      return;
    }
    result_.uses_host = true;
    planner_.add(by::cpu, call.in, {all.begin() + std::ssize(call.in), all.end()},
                 [&instruction, all, frame = options_.frame](const Addresses& addresses) {
                   run_on_host(instruction, **frame, all, addresses);
                 });
  }

  const Program& program_;
  const Offsets& offsets_;
  const TranslateOptions& options_;
  Planner planner_;
  std::vector<std::optional<Place>> roots_;
  std::vector<std::optional<int>> variables_;  // The first memory of each.
  Translation result_;
};

}  // namespace

Offsets::Offsets(const Program& program, std::span<const Index> shifts)
    : used(program.values.size()), of_values(program.values.size()) {
  const auto for_each_operand = [&](const auto& visit) {
    for_each_instruction(program, [&](const Instruction& instruction, bool /*is_final*/) {
      for (const Ids* list : {&instruction.inputs, &instruction.outputs, &instruction.written}) {
        for (const Id value : *list) {
          if (value != none && program.layout(value).size > 0)
            visit(value, program.root_of(value), shifts[program.values[value].shift + 1]);
        }
      }
    });
  };
  for_each_operand([&](Id value, Id root, Index shift) {
    if (!is_supplied(program.values[root])) return;
    const kernels::Extent extent = kernels::extent_of(program.layout(value), shift);
    kernels::Extent& all = used[root];
    all = all.bytes() == 0
              ? extent
              : kernels::Extent{std::min(all.begin, extent.begin), std::max(all.end, extent.end)};
  });
  for_each_operand([&](Id value, Id root, Index shift) { of_values[value] = shift - used[root].begin; });
}

Translation translate(const Program& program, const Offsets& offsets, const TranslateOptions& options) {
  return Translator(program, offsets, options).run();
}

}  // namespace xg::compiler::gpu
