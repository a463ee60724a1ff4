#include <algorithm>

#include "compile/patterns.hpp"
#include "compile/runner.hpp"
#include "kernels/cpu/cast.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/pointwise.hpp"
#include "kernels/layout.hpp"

namespace xg::compiler {
namespace {

using kernels::Span;

/// `out = a + b` over `count` dense elements, on this thread.
void add(DType dtype, const std::byte* a, const std::byte* b, std::byte* out, Index count) {
  static const kernels::Formula& formula = kernels::formula_named("add");
  formula.loops(dtype).rows({1, count, out, 0, {{{a, 0, false}, {b, 0, false}}}});
}

/// One thread's share of a tiled stage.
class alignas(2 * kernels::cache_line) Lane {
 public:
  Lane(const Program& program, const Stage& stage, const Memory& memory, int number)
      : program_(program),
        stage_(stage),
        memory_(memory),
        offset_(stage.lane_offset + (number * stage.lane_bytes)),
        units_(kernels::share_of(stage.units, number, stage.lanes, stage.tile)),
        terms_(stage.sums.size()),
        seconds_(stage.instructions.size()) {
    const Index last = units_.size() % stage.tile;
    if (units_.size() >= stage.tile) whole_tile_ = resolve(stage.tile);
    if (last != 0) last_tile_ = resolve(last);
  }

  void run(const Frame& frame, bool timed) {
    const kernels::OneThread alone;
    start_ = memory_.arena + offset_;
    for (Index unit = units_.begin; unit < units_.end; unit += stage_.tile) {
      const bool first = unit == units_.begin;
      for (std::size_t s = 0; s < terms_.size(); ++s)
        terms_[s] = start_ + (first && !widens(s) ? stage_.sums[s].total : stage_.sums[s].term);
      const Steps& steps = unit + stage_.tile <= units_.end ? whole_tile_ : last_tile_;
      std::size_t sum = 0;
      for (Index i = 0; i < std::ssize(steps); ++i) {
        const Stopwatch watch(timed ? &seconds_[i] : nullptr);
        steps[i]->run(frame, unit);
        for (; sum < terms_.size() && stage_.sums[sum].instruction == i; ++sum) add_term(sum, first);
      }
    }
  }

  std::byte* total(std::size_t sum) const { return memory_.arena + offset_ + stage_.sums[sum].total; }
  double seconds(std::size_t instruction) const { return seconds_[instruction]; }

 private:
  using Steps = std::vector<std::unique_ptr<Step>>;

  bool widens(std::size_t sum) const {
    return stage_.sums[sum].dtype != program_.layout(stage_.sums[sum].value).dtype;
  }

  void add_term(std::size_t sum, bool first) {
    const Index count = program_.layout(stage_.sums[sum].value).size;
    if (widens(sum)) {
      auto* const wide = reinterpret_cast<double*>(total(sum));
      const auto* const term = reinterpret_cast<const float*>(terms_[sum]);
      if (first) std::fill_n(wide, count, 0.0);
      for (Index i = 0; i < count; ++i) wide[i] += term[i];
    } else if (!first) {
      add(stage_.sums[sum].dtype, total(sum), terms_[sum], total(sum), count);
    }
  }

  Steps resolve(Index tile) {
    const kernels::OneThread alone;
    Steps steps;
    std::size_t next_sum = 0;
    for (const Instruction& instruction : stage_.instructions) {
      Operands operands = operands_of(program_, instruction, memory_);
      std::size_t i = 0;
      for_each_operand(instruction, [&](Id value, Index axis) {
        Array& layout = operands.layouts[i];
        Address& address = operands.addresses[i];
        const bool is_output = i++ >= instruction.inputs.size();
        if (axis != Cut::whole) {
          operands.rows_per_unit = layout.shape[axis] / stage_.units;
          layout.shape[axis] = operands.rows_per_unit * tile;
          layout = Array(nullptr, layout.dtype, layout.shape, layout.strides);
        }
        if (program_.root(value).home == Home::tile) {
          address.root = &start_;
          address.offset = program_.root(value).position;
        } else if (axis != Cut::whole) {
          address.bytes_per_unit = operands.rows_per_unit * layout.strides[axis] * size_of(layout.dtype);
        } else if (is_output) {
          address.root = &terms_[next_sum++];
        }
      });
      steps.push_back(Step::resolve(instruction, std::move(operands)));
    }
    return steps;
  }

  const Program& program_;
  const Stage& stage_;
  const Memory& memory_;
  Index offset_;
  Span units_;
  std::byte* start_ = nullptr;
  std::vector<std::byte*> terms_;  // Where this tile's part of each sum goes.
  Steps whole_tile_, last_tile_;
  std::vector<double> seconds_;
};

class TiledRunner : public Runner {
 public:
  TiledRunner(const Program& program, const Stage& stage, const Memory& memory)
      : program_(program), stage_(stage), memory_(memory) {
    for (int lane = 0; lane < stage.lanes; ++lane)
      lanes_.push_back(std::make_unique<Lane>(program, stage, memory, lane));
    Index bytes = 0;
    for (const Stage::Sum& sum : stage.sums) bytes += program.layout(sum.value).bytes();
    sum_parts_ = kernels::parts_for(bytes, kernels::streaming_time(4 * bytes * stage.lanes));
  }

  void run(const Frame& frame, bool timed) override {
    kernels::run_parts(stage_.lanes, [&](int lane) { lanes_[lane]->run(frame, timed); });
    if (stage_.sums.empty()) return;
    const Stopwatch watch(timed ? &sum_seconds_ : nullptr);
    kernels::run_parts(sum_parts_, [&](int part) {
      for (std::size_t s = 0; s < stage_.sums.size(); ++s) add_lanes(s, part);
    });
  }

  void report(std::vector<KernelTime>& times) const override {
    for (std::size_t i = 0; i < stage_.instructions.size(); ++i) {
      double seconds = 0;
      for (const auto& lane : lanes_) seconds += lane->seconds(i) / stage_.lanes;
      times.push_back({describe(program_, stage_.instructions[i]), seconds});
    }
    if (!stage_.sums.empty())
      times.push_back(
          {"the threads' parts of " + std::to_string(stage_.sums.size()) + " sums", sum_seconds_});
  }

 private:
  void add_lanes(std::size_t s, int part) const {
    const Stage::Sum& sum = stage_.sums[s];
    const Array& layout = program_.layout(sum.value);
    const Span share = share_of(program_, sum.value, part, sum_parts_);
    if (share.size() == 0) return;
    std::byte* const out = memory_.roots[sum.value] + (share.begin * size_of(layout.dtype));
    const auto total = [&](int lane) { return lanes_[lane]->total(s) + (share.begin * size_of(sum.dtype)); };
    std::byte* so_far = total(0);
    for (int lane = 1; lane < stage_.lanes; ++lane) {
      std::byte* const next = sum.dtype == layout.dtype ? out : so_far;
      add(sum.dtype, so_far, total(lane), next, share.size());
      so_far = next;
    }
    if (so_far != out)
      kernels::cast(Array(so_far, sum.dtype, {share.size()}), Array(out, layout.dtype, {share.size()}));
  }

  const Program& program_;
  const Stage& stage_;
  const Memory& memory_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  int sum_parts_;
  double sum_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Runner> tiled_runner(const Program& program, const Stage& stage, const Memory& memory) {
  return std::make_unique<TiledRunner>(program, stage, memory);
}

}  // namespace xg::compiler
