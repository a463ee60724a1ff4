// Fusion. Instructions that can be cut along the same axis of memory share a tiled stage: each core
// takes its own rows through all of them, a tile at a time, and what lives only inside the stage
// never leaves its cache. That fuses pointwise chains with each other, with reductions, and with
// the products and convolutions on either side of them.
//
// Each instruction gets a phase. Odd phases are for those that are cut, and even ones for the rest.
// A reader can share its producer's odd phase only if it reads just the rows of its own tile.
#include <algorithm>
#include <map>
#include <numeric>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/layout.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

using kernels::ceil_div;

/// A pointwise instruction whose operands all lie alike works on one long row, which can be cut anywhere.
void flatten_pointwise(Program& program, Instruction& instruction) {
  if (dynamic_cast<const ops::Pointwise*>(instruction.op.get()) == nullptr) return;
  const Array out = program.layout(instruction.outputs[0]);
  const auto repeats = [&](Id input) {
    return program.root(input).layout.size == 1 || program.layout(input).size == 1;
  };
  const auto lines_up = [&](Id input) {
    return repeats(input) ||
           (program.layout(input).shape == out.shape && kernels::same_strides(program.layout(input), out));
  };
  if (out.size <= 1 || !std::ranges::all_of(instruction.inputs, lines_up)) return;
  for (Id& input : instruction.inputs) {
    input = program.add_view(
        input, Array(nullptr, program.layout(input).dtype, repeats(input) ? Shape{} : Shape{out.size}));
  }
  instruction.outputs[0] = program.add_view(instruction.outputs[0], Array(nullptr, out.dtype, {out.size}));
}

/// The length of the cut axes, or 0 if the cut is of no use.
Index rows_of(const Program& program, const Instruction& instruction) {
  if (!instruction.cut || instruction.cut->inputs.size() != std::ssize(instruction.inputs) ||
      instruction.cut->outputs.size() != std::ssize(instruction.outputs)) {
    return 0;
  }
  Index rows = 0;
  bool valid = true;
  for_each_operand(instruction, [&](Id value, Index axis) {
    const Array& layout = program.layout(value);
    valid &= layout.size > 0 && axis >= Cut::whole && axis < layout.rank();
    if (!valid || axis == Cut::whole) return;
    valid &= rows == 0 || rows == layout.shape[axis];
    rows = layout.shape[axis];
  });
  return valid && rows > 1 && !outweighs_rows(program, instruction) ? rows : 0;
}

class Scheduler {
 public:
  Scheduler(Program& program, bool fuse) : program_(program), tasks_(program.instructions.size()) {
    const Ids producer = producers(program);
    const Ids readers = reader_counts(program);
    enum Made : std::uint8_t { at_once, in_rows, in_terms };
    std::vector<Made> made(program.values.size(), at_once);
    Id last_effect = none;
    for (Id i = 0; i < std::ssize(tasks_); ++i) {
      Instruction& instruction = program.instructions[i];
      Task& task = tasks_[i];
      task.group = i;
      task.adds_terms =
          calls(instruction, "add") && std::ranges::all_of(instruction.inputs, [&](Id input) {
            return made[program.root_of(input)] == in_terms && readers[program.root_of(input)] == 1;
          });
      if (task.adds_terms) instruction.cut = Cut{{Cut::whole, Cut::whole}, {Cut::whole}};
      task.units = task.adds_terms ? tasks_[producer[program.root_of(instruction.inputs[0])]].units
                   : fuse          ? rows_of(program, instruction)
                                   : 0;

      for (Index k = 0; k < std::ssize(instruction.inputs); ++k) {
        const Id root = program.root_of(instruction.inputs[k]);
        if (producer[root] == none) continue;
        const bool by_rows = task.units != 0 && made[root] == in_rows &&
                             follows_memory(program, instruction.inputs[k], instruction.cut->inputs[k]);
        task.edges.push_back({producer[root], by_rows || task.adds_terms});
      }
      for (Index k = 0; k < std::ssize(instruction.outputs) && task.units != 0; ++k) {
        const Index axis = instruction.cut->outputs[k];
        made[program.root_of(instruction.outputs[k])] =
            axis == Cut::whole                                      ? in_terms
            : follows_memory(program, instruction.outputs[k], axis) ? in_rows
                                                                    : at_once;
      }
      if (!instruction.has_effects()) continue;
      if (last_effect != none) task.edges.push_back({last_effect, false});
      last_effect = i;
    }
  }

  void run() {
    // Everything runs as early as it can, except that a chain's start waits until the chain can go
    // on. Otherwise a forward pass would be cut off from its backward pass by a small sum between them.
    for (Task& task : tasks_) task.phase = earliest(task);
    postpone();
    for (Task& task : tasks_) {
      if (!task.edges.empty()) task.phase = earliest(task);
      if (task.units == 0 || join_producers(task)) continue;
      if (task.adds_terms) task.units = 0;
      task.phase += task.adds_terms ? 1 : 2;
    }

    std::map<std::pair<Index, Index>, std::vector<Instruction>> by_phase_and_units;
    for (Id i = 0; i < std::ssize(tasks_); ++i) {
      by_phase_and_units[{tasks_[i].phase, tasks_[group_of(i)].units}].push_back(
          std::move(program_.instructions[i]));
    }
    program_.instructions.clear();
    for (auto& [key, instructions] : by_phase_and_units)
      add_stage({.instructions = std::move(instructions), .units = key.second});
  }

 private:
  struct Edge {
    Id producer;
    bool by_rows;
  };
  struct Task {
    std::vector<Edge> edges;
    Index units = 0;  // Zero if it is not cut. For a group's first task, the whole group's.
    Index phase = 0;
    Id group = none;
    bool adds_terms = false;  // It adds two sums over rows, and so can add each tile's terms instead.
  };

  static bool suits(const Task& task, Index phase) { return (phase % 2 != 0) == (task.units != 0); }
  Index gap(const Edge& edge) const { return edge.by_rows || tasks_[edge.producer].units == 0 ? 0 : 1; }

  Index earliest(const Task& task) const {
    Index phase = 0;
    for (const Edge& edge : task.edges) phase = std::max(phase, tasks_[edge.producer].phase + gap(edge));
    return suits(task, phase) ? phase : phase + 1;
  }

  void postpone() {
    Index end = 0;
    for (const Task& task : tasks_) end = std::max(end, task.phase + (task.phase % 2));
    for (Task& task : tasks_) task.phase = end;
    for (auto task = tasks_.rbegin(); task != tasks_.rend(); ++task) {
      if (!suits(*task, task->phase)) --task->phase;
      for (const Edge& edge : task->edges)
        tasks_[edge.producer].phase = std::min(tasks_[edge.producer].phase, task->phase - gap(edge));
    }
  }

  Id group_of(Id task) {
    while (tasks_[task].group != task) task = tasks_[task].group = tasks_[tasks_[task].group].group;
    return task;
  }

  /// Joins the groups of the producers in its own phase, unless their rows have too little in common.
  bool join_producers(Task& task) {
    Index units = task.units;
    Index fewest = task.units;
    for (const Edge& edge : task.edges) {
      if (tasks_[edge.producer].phase != task.phase) {
        if (task.adds_terms) return false;
        continue;
      }
      units = std::gcd(units, tasks_[group_of(edge.producer)].units);
      fewest = std::min(fewest, tasks_[group_of(edge.producer)].units);
    }
    if (units < std::min<Index>(fewest, 4 * Index{threads()})) return false;
    for (const Edge& edge : task.edges) {
      if (tasks_[edge.producer].phase == task.phase) tasks_[group_of(edge.producer)].group = task.group;
    }
    task.units = units;
    return true;
  }

  /// The number of units in a tile: few enough to stay in cache, and enough to be worth what each
  /// call costs, and the weights that it reads or the sums that it adds.
  Index best_tile(const Stage& stage) const {
    constexpr double cached_bytes = 16 << 10;
    constexpr double rows_per_weight = 4;
    double widest = 1;
    double fewest = 1;
    for (const Instruction& instruction : stage.instructions) {
      const auto [cut_bytes, whole_bytes] = bytes_of(program_, instruction);
      if (cut_bytes == 0) continue;
      const double per_unit = static_cast<double>(cut_bytes) / static_cast<double>(stage.units);
      widest = std::max(widest, per_unit);
      fewest = std::max(fewest, rows_per_weight * static_cast<double>(whole_bytes) / per_unit);
    }
    return static_cast<Index>(
        std::min(std::max(cached_bytes / widest, fewest), static_cast<double>(stage.units)));
  }

  /// Returns whether the stage gains from tiles.
  bool choose_tiles(Stage& stage) const {
    if (stage.units == 0 || stage.instructions.size() < 2) return false;
    Index time = 0;
    for (const Instruction& instruction : stage.instructions) time += time_of(program_, instruction);
    const int wanted = kernels::parts_for(time, time / 2);
    stage.lanes = static_cast<int>(std::min<Index>(wanted, stage.units));
    const Index share = ceil_div(stage.units, stage.lanes);
    // With few rows some cores would idle, and long kernels do better to split their own work.
    const bool idles = 4 * stage.units < 3 * share * wanted;
    if (idles && time > 20 * kernels::shortest_part * std::ssize(stage.instructions)) return false;
    const Index granule = share >= 256 ? 16 : 1;
    stage.tile =
        std::min(stage.units, kernels::round_up(ceil_div(share, ceil_div(share, best_tile(stage))), granule));
    // A lane with no tile would have no totals to add.
    stage.lanes = static_cast<int>(std::min<Index>(stage.lanes, ceil_div(stage.units, stage.tile)));
    return stage.tile < stage.units;
  }

  void add_stage(Stage stage) {
    if (choose_tiles(stage)) {
      stage.kind = Stage::Kind::tiled;
      program_.body.push_back(std::move(stage));
      return;
    }
    if (program_.body.empty() || program_.body.back().kind != Stage::Kind::plain)
      program_.body.emplace_back();
    std::ranges::move(stage.instructions, std::back_inserter(program_.body.back().instructions));
  }

  Program& program_;
  std::vector<Task> tasks_;
};

}  // namespace

void schedule(Program& program, bool fuse) {
  for (Instruction& instruction : program.instructions) {
    if (!fuse || instruction.bound != none) continue;
    flatten_pointwise(program, instruction);
    instruction.cut = program.cut_of(instruction);
  }
  const Ids readers = reader_counts(program);
  Scheduler(program, fuse).run();
  if (fuse) separate_scalars(program, readers);
}

}  // namespace xg::compiler
