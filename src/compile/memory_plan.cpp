#include <algorithm>
#include <map>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "kernels/layout.hpp"
#include "kernels/memory.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

/// Hands out offsets. It prefers the smallest gap that fits and, among equals, the one freed last,
/// which is the likeliest to be in cache.
class Offsets {
 public:
  Index take(Index bytes) {
    bytes = padded(bytes);
    auto gap = by_size_.lower_bound({bytes, INT64_MIN});
    if (gap == by_size_.end()) {
      const bool ends_free = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second.bytes == size_;
      const Index offset = ends_free ? remove(std::prev(gaps_.end())).first : size_;
      size_ = offset + bytes;
      return offset;
    }
    const auto [offset, room] = remove(gaps_.find(gap->second));
    if (room > bytes) add(offset + bytes, room - bytes);
    return offset;
  }

  void give(Index offset, Index bytes) {
    bytes = padded(bytes);
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) bytes += remove(after).second;
    if (auto before = gaps_.lower_bound(offset);
        before != gaps_.begin() && std::prev(before)->first + std::prev(before)->second.bytes == offset) {
      const auto [start, length] = remove(std::prev(before));
      offset = start;
      bytes += length;
    }
    add(offset, bytes);
  }

  Index size() const { return size_; }

 private:
  struct Gap {
    Index bytes, age;
  };

  static Index padded(Index bytes) {
    return kernels::round_up(std::max<Index>(bytes, 1), kernels::cache_line);
  }

  void add(Index offset, Index bytes) {
    gaps_[offset] = {bytes, --age_};
    by_size_[{bytes, age_}] = offset;
  }
  std::pair<Index, Index> remove(std::map<Index, Gap>::iterator gap) {
    const std::pair removed(gap->first, gap->second.bytes);
    by_size_.erase({gap->second.bytes, gap->second.age});
    gaps_.erase(gap);
    return removed;
  }

  std::map<Index, Gap> gaps_;
  std::map<std::pair<Index, Index>, Index> by_size_;
  Index size_ = 0, age_ = 0;
};

class Planner {
 public:
  Planner(Program& program, bool reuse)
      : program_(program),
        reuse_(reuse),
        last_use_(program.values.size(), none),
        is_term_(program.values.size()) {}

  void run() {
    for_each_stage([&](const Stage& stage) {
      for (const Instruction& instruction : stage.instructions) {
        for_each_root(instruction, [&](Id root) { last_use_[root] = now_; });
        ++now_;
      }
    });
    now_ = 0;
    for_each_stage([&](Stage& stage) {
      if (stage.kind == Stage::Kind::tiled) return plan_tiled(stage);
      // Updates run side by side, but they make nothing in the arena.
      for (const Instruction& instruction : stage.instructions) step(instruction, Home::arena, arena_, 1, 1);
    });
    program_.arena_bytes = arena_.size();
  }

 private:
  template <class Visit>
  void for_each_stage(const Visit& visit) {
    for (auto* stages : {&program_.early_writes, &program_.body, &program_.final_writes})
      std::ranges::for_each(*stages, visit);
  }

  template <class Visit>
  void for_each_root(const Instruction& instruction, const Visit& visit) const {
    for (const Id input : instruction.inputs) visit(program_.root_of(input));
    for_each_made(program_, instruction, visit);
  }

  /// An input that a pointwise instruction can write over: it dies here, and lies just as the output does.
  Id spare_input(const Instruction& instruction, Home home) const {
    if (!reuse_ || dynamic_cast<const ops::Pointwise*>(instruction.op.get()) == nullptr) return none;
    const Array& out = program_.layout(instruction.outputs[0]);
    for (const Id input : instruction.inputs) {
      const Id root = program_.root_of(input);
      const Array& in = program_.layout(input);
      const auto conflicts = [&](Id other) {
        return program_.root_of(other) == root && !program_.same(other, input);
      };
      if (program_.values[root].home == home && last_use_[root] == now_ && in.dtype == out.dtype &&
          in.size == program_.layout(root).size && in.shape == out.shape && kernels::same_strides(in, out) &&
          std::ranges::none_of(instruction.inputs, conflicts)) {
        return root;
      }
    }
    return none;
  }

  /// Places what the instruction makes in `home`, with room for `tile` of its `units`, and frees what dies.
  void step(const Instruction& instruction, Home home, Offsets& offsets, Index tile, Index units) {
    const auto bytes = [&](Id root) {
      return is_term_[root] ? program_.layout(root).bytes() : program_.layout(root).bytes() / units * tile;
    };
    const Id spare = spare_input(instruction, home);
    for_each_made(program_, instruction, [&](Id root) {
      if (program_.values[root].home != home) return;
      program_.values[root].position =
          spare != none ? program_.values[spare].position : offsets.take(bytes(root));
      if (spare != none) last_use_[spare] = none;
    });
    for_each_root(instruction, [&](Id root) {
      if (reuse_ && program_.values[root].home == home && last_use_[root] == now_) {
        offsets.give(program_.values[root].position, bytes(root));
        last_use_[root] = none;
      }
    });
    ++now_;
  }

  void plan_tiled(Stage& stage) {
    const Id end = now_ + static_cast<Id>(stage.instructions.size());
    Offsets lane;
    for (Index i = 0; i < std::ssize(stage.instructions); ++i) {
      const Instruction& instruction = stage.instructions[i];
      for (Index k = 0; k < std::ssize(instruction.outputs); ++k) {
        const Id id = program_.root_of(instruction.outputs[k]);
        const Index axis = instruction.cut->outputs[k];
        Value& root = program_.values[id];
        is_term_[id] = axis == Cut::whole;
        if (root.home == Home::arena && last_use_[id] < end &&
            (axis == Cut::whole || follows_memory(program_, instruction.outputs[k], axis))) {
          root.home = Home::tile;
          continue;
        }
        if (root.home == Home::arena) root.position = arena_.take(root.layout.bytes());
        if (axis != Cut::whole) continue;
        // Adding many terms in float32 would lose more than the sum's own kernel does.
        const DType dtype =
            root.layout.dtype == DType::f32 && stage.tiles_per_lane() > 32 ? DType::f64 : root.layout.dtype;
        stage.sums.push_back({id, i, dtype, lane.take(root.layout.size * size_of(dtype))});
      }
    }
    auto sum = stage.sums.begin();
    for (Index i = 0; i < std::ssize(stage.instructions); ++i) {
      const auto first = sum;
      for (; sum != stage.sums.end() && sum->instruction == i; ++sum)
        sum->term = lane.take(program_.layout(sum->value).bytes());
      step(stage.instructions[i], Home::tile, lane, stage.tile, stage.units);
      for (const Stage::Sum& added : std::span(first, sum))
        lane.give(added.term, program_.layout(added.value).bytes());
    }

    // The processor fetches the next line as well, so lanes keep one clear between them.
    stage.lane_bytes = kernels::round_up(lane.size(), 2 * kernels::cache_line) + (2 * kernels::cache_line);
    stage.lane_offset = arena_.take(stage.lane_bytes * stage.lanes);
    if (!reuse_) return;
    for (const Instruction& instruction : stage.instructions) {
      for_each_root(instruction, [&](Id root) {
        if (program_.values[root].home != Home::arena || last_use_[root] == none || last_use_[root] >= end)
          return;
        arena_.give(program_.values[root].position, program_.layout(root).bytes());
        last_use_[root] = none;
      });
    }
    arena_.give(stage.lane_offset, stage.lane_bytes * stage.lanes);
  }

  Program& program_;
  bool reuse_;
  Ids last_use_;               // By root: when it is last read, or `none` once its memory is free.
  std::vector<bool> is_term_;  // By root: a tile makes all of it.
  Id now_ = 0;
  Offsets arena_;
};

}  // namespace

void plan_memory(Program& program, bool reuse) { Planner(program, reuse).run(); }

}  // namespace xg::compiler
