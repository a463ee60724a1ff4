#include "compile/program.hpp"

#include <sstream>
#include <utility>

#include "kernels/layout.hpp"
#include "kernels/memory.hpp"

namespace xg::compiler {

Id Program::add_root(const Array& layout, Home home, Index position) {
  const auto id = static_cast<Id>(values.size());
  Value value{.layout = layout, .root = id, .home = home, .position = position};
  value.layout.data = nullptr;
  values.push_back(std::move(value));
  return id;
}

Id Program::add_view(Id of, const Array& layout) {
  const Id id = add_root(layout);
  values[id].root = root_of(of);
  values[id].shift = values[of].shift;
  return id;
}

bool Program::reuse(Id output, Id earlier) {
  const bool fits = root(output).home == Home::arena && root(earlier).home == Home::arena &&
                    values[earlier].shift == none && layout(earlier).size == root(earlier).layout.size &&
                    kernels::same_strides(layout(earlier), layout(output));
  if (fits) replace(output, earlier);
  return fits;
}

void Program::add_up_shifts(std::span<const Index> offsets, std::span<Index> bytes) const {
  for (std::size_t i = 0; i < shifts.size(); ++i) {
    const auto& [parent, dtype, fixed] = shifts[i];
    bytes[i + 1] = bytes[parent + 1] + ((fixed ? *fixed : offsets[i]) * size_of(dtype));
  }
}

Id Program::root_of(Id value) const {
  // Chains are short: a root is only ever replaced by one that comes earlier, and so is already final.
  while (values[value].root != value) value = values[value].root;
  return value;
}

bool Program::same(Id a, Id b) const {
  return root_of(a) == root_of(b) && values[a].shift == values[b].shift &&
         layout(a).shape == layout(b).shape && kernels::same_strides(layout(a), layout(b));
}

std::optional<Cut> Program::cut_of(const Instruction& instruction) const {
  if (!instruction.written.empty() || instruction.outputs.empty()) return std::nullopt;
  const Layouts layouts(*this, instruction);
  return instruction.op->cut(ComputeContext(*instruction.op, layouts.inputs(), layouts.outputs()));
}

Layouts::Layouts(const Program& program, const Instruction& instruction)
    : input_count_(instruction.inputs.size()) {
  for (const Ids* list : {&instruction.inputs, &instruction.outputs}) {
    for (const Id value : *list) arrays_.push_back(const_cast<Array*>(&program.layout(value)));
  }
}

kernels::Span share_of(const Program& program, Id value, int part, int parts) {
  const Index size = program.layout(value).size;
  const Id owner = program.root(value).owner;
  if (owner == none) return kernels::share_of(size, part, parts, kernels::cache_line);
  return {0, owner % parts == part ? size : 0};
}

Ids producers(const Program& program) {
  Ids producer(program.values.size(), none);
  for (Id i = 0; i < std::ssize(program.instructions); ++i) {
    for_each_made(program, program.instructions[i], [&](Id root) { producer[root] = i; });
  }
  return producer;
}

Ids reader_counts(const Program& program) {
  Ids readers(program.values.size(), 0);
  const auto count = [&](const Ids& values) {
    for (const Id value : values) ++readers[program.root_of(value)];
  };
  count(program.results);
  for (const Instruction& instruction : program.instructions) count(instruction.inputs);
  for (const Stage& stage : program.final_writes) {
    for (const Instruction& instruction : stage.instructions) count(instruction.inputs);
  }
  return readers;
}

namespace {

void print_value(std::ostream& out, const Program& program, Id id) {
  const Value& root = program.root(id);
  switch (root.home) {
    case Home::input: out << "input" << root.position; break;
    case Home::snapshot:
    case Home::old_state: out << "variable" << root.position; break;
    case Home::new_state: out << "variable" << root.position << '\''; break;
    default: out << (root.home == Home::tile ? '$' : '%') << program.root_of(id);
  }
  if (!root.name.empty()) out << '"' << root.name << '"';
  if (program.values[id].shift != none) out << "+offset" << program.values[id].shift;
  const Array& layout = program.layout(id);
  out << ':' << layout.dtype << layout.shape;
  if (!layout.row_major) out << '/' << layout.strides;
}

void print_values(std::ostream& out, const Program& program, const Ids& ids) {
  const char* separator = "";
  for (const Id id : ids) {
    if (id != none) print_value(out << std::exchange(separator, ", "), program, id);
  }
}

void print_stages(std::ostream& out, const Program& program, std::string_view title,
                  const std::vector<Stage>& stages) {
  for (const Stage& stage : stages) {
    out << title;
    if (stage.kind == Stage::Kind::tiled)
      out << ", in tiles of " << stage.tile << '/' << stage.units << " on " << stage.lanes << " thread(s)";
    if (stage.kind == Stage::Kind::updates) out << ", together";
    if (stage.kind == Stage::Kind::scalars) out << ", as scalars";
    out << ":\n";
    for (const Instruction& instruction : stage.instructions)
      out << "  " << describe(program, instruction) << '\n';
  }
}

}  // namespace

std::string describe(const Program& program, const Instruction& instruction) {
  std::ostringstream out;
  Ids made = instruction.outputs;
  made.insert(made.end(), instruction.written.begin(), instruction.written.end());
  print_values(out, program, made);
  out << (made.empty() ? "" : " = ") << (instruction.op != nullptr ? instruction.op->name() : "read") << ' ';
  print_values(out, program, instruction.inputs);
  return out.str();
}

std::string describe(const Program& program) {
  std::ostringstream out;
  print_stages(out, program, "once", program.constants);
  print_stages(out, program, "first", program.early_writes);
  for (const Instruction& instruction : program.instructions) out << describe(program, instruction) << '\n';
  print_stages(out, program, "run", program.body);
  print_stages(out, program, "last", program.final_writes);
  print_values(out << "return ", program, program.results);
  out << '\n';
  return out.str();
}

}  // namespace xg::compiler
