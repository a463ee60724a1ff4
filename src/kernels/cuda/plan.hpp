// Work for the GPU: kernels, library calls and calls on the host, over numbered memories. A `Planner`
// takes it piece by piece in an order in which it can run, fuses kernels, and works out what must wait
// for what.
#pragma once
#include <map>

#include "kernels/cuda/kernel.hpp"

namespace xg::kernels::cuda {

/// By memory, for one run.
struct Addresses {
  std::vector<std::byte*> bases;
  std::byte* of(const Place& place) const { return bases[place.memory] + place.offset; }
  bool operator==(const Addresses&) const = default;
};

/// Throws the Error that a failed check stands for.
using Complaint = std::function<void(Index value, Index position)>;

/// Memory 0 starts with this. The caller zeroes the flag before each run, and may put more behind it.
struct Status {
  Index has_failed = 0;
  Failure* failure;
};

/// What ran an op, for reports.
namespace by {
inline constexpr std::string_view kernel = "generated kernel", cudnn = "cuDNN", cublas = "cuBLASLt",
                                  cpu = "CPU";
}

struct Plan {
  using Run = std::function<void(const Addresses&)>;
  struct Step {
    std::vector<std::string> ops;
    std::string_view runner;
    Run run;
    std::optional<Index> algorithm_id{};
  };

  /// Places the plan's own memories: scratch in `arena`, and constants where they are.
  Addresses addresses(const MemoryHandle& arena) const;
  /// If any step checks values: waits for the GPU, and throws if one failed.
  void require_success() const;
  /// Calls `run`, which runs the steps, and then `require_success`.
  void checking(const std::function<void()>& run) const;
  /// The library that it calls, if any.
  std::string_view main_runner() const;
  /// Adds the steps to the thread's tally.
  void count_steps() const;

  std::vector<Step> steps;
  std::vector<std::vector<int>> after;  ///< By step.
  std::vector<Complaint> complaints;
  std::map<int, std::size_t> first_writers;  ///< The first step that writes each memory.

  struct Owned {
    int memory;
    Index offset;
  };
  int memories = 0;
  std::vector<Owned> scratch, constants;
  Index arena_bytes = 0;
  MemoryHandle constant_memory;
};

class Planner {
 public:
  explicit Planner(bool fuses) : fuses_(fuses) { external(); }

  /// A memory whose address each run gives. It may turn out to be the same as `alias`.
  int external(std::optional<int> alias = {});
  /// Memory for a dense layout.
  Place scratch(const Array& layout);
  Place scratch(const Shape& shape, DType dtype) { return scratch(Array(nullptr, dtype, shape)); }
  /// A copy of an array of the host's.
  Place constant(const Array& array);
  /// The number for `checked`.
  Index add_check(Complaint complaint);

  /// The work that follows is for this op. With `is_final` it changes what outlasts the run, and so is
  /// skipped if anything failed.
  void begin(std::string_view op, bool is_final);
  void add(Kernel kernel);
  /// If the kernel fuses with no other, cuDNN can do its work. `arrays` are dense and lie alike.
  void add(Kernel kernel, PointwiseMode mode, std::vector<Place> arrays);
  void add(std::string_view runner, const std::vector<Place>& reads, const std::vector<Place>& writes,
           Plan::Run run, std::optional<Index> algorithm_id = {});

  Plan finish() &&;

 private:
  struct Task {
    Plan::Step step;
    std::vector<Footprint> footprints;
    std::optional<Kernel> kernel{};
    std::optional<std::pair<PointwiseMode, std::vector<Place>>> library{};
  };
  struct MemoryKind {
    int storage;  ///< Memories with the same one may overlap.
    Index scratch_bytes = 0;
  };
  struct Use {
    int task;
    Footprint footprint;
  };

  bool conflict(const Footprint& a, const Footprint& b) const;
  /// The tasks that one with these footprints must follow.
  std::vector<int> predecessors(const std::vector<Footprint>& footprints) const;
  void remember(int task, const std::vector<Footprint>& footprints);
  void add(Task task);
  void remove_dead_stores();
  void split_kernels();
  void place_scratch();
  void make_steps();

  bool fuses_, is_final_ = false;
  std::string op_;
  std::vector<MemoryKind> memories_;
  std::vector<Task> tasks_;
  int last_scalar_ = -1;
  std::vector<std::array<std::vector<Use>, 2>> uses_;  // By storage: the reads, and the writes.
  std::vector<std::byte> constant_bytes_;
  Plan plan_;
};

}  // namespace xg::kernels::cuda
