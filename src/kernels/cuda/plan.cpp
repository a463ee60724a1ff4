#include "kernels/cuda/plan.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/modes.hpp"

namespace xg::kernels::cuda {
namespace {

constexpr Index alignment = 256;

/// Whatever can fail writes the flag, in any order, and whatever must not follow a failure reads it.
Footprint flag(bool can_fail) { return {Place{Array(nullptr, DType::i64, {}), 0, 0}, can_fail, can_fail}; }

std::vector<Footprint> footprints_of(const Kernel& kernel) {
  std::vector<Footprint> footprints;
  for (const Access& access : kernel.accesses) {
    if (access.footprint) footprints.push_back(*access.footprint);
  }
  kernel.for_each_term([&](const Symbol& term) {
    if (term.get()->text.find("$S") != std::string::npos) footprints.push_back(flag(true));
  });
  if (kernel.is_skipped_after_failure) footprints.push_back(flag(false));
  return footprints;
}

Plan::Run launcher(const Source& source) {
  stream().load(source.text());
  return [source, text = source.text()](const Addresses& addresses) {
    stream().launch({text, source.blocks, source.threads, source.bind_words(addresses.bases)});
  };
}

Plan::Run mapper(PointwiseMode mode, const std::vector<Place>& places) {
  return [=](const Addresses& addresses) {
    std::vector<void*> arrays(places.size());
    std::ranges::transform(places, arrays.begin(), [&](const Place& place) { return addresses.of(place); });
    stream().map(mode, places[0].size, arrays);
  };
}

}  // namespace

Addresses Plan::addresses(const MemoryHandle& arena) const {
  Addresses all{std::vector<std::byte*>(memories)};
  for (const auto& [memory, offset] : scratch) all.bases[memory] = arena->data + offset;
  for (const auto& [memory, offset] : constants) all.bases[memory] = constant_memory->data + offset;
  if (constant_memory != nullptr) stream().will_read(*constant_memory);
  return all;
}

void Plan::require_success() const {
  if (complaints.empty()) return;
  stream().synchronize();
  if (const Failure failure = std::exchange(stream().failure(), {}); failure.check != 0)
    complaints[failure.check - 1](failure.value, failure.position);
}

void Plan::checking(const std::function<void()>& run) const {
  try {
    run();
  } catch (...) {
    require_success();  // Its error is the earlier one, and must not be left for another run to find.
    throw;
  }
  require_success();
}

std::string_view Plan::main_runner() const {
  const auto library =
      std::ranges::find_if(steps, [](const Step& step) { return step.runner != by::kernel; });
  return library != steps.end() ? library->runner : by::kernel;
}

void Plan::count_steps() const {
  count([&](Tally& open) {
    for (const Step& step : steps) {
      for (const std::string& op : step.ops) ++open.calls[{op, step.runner}];
    }
  });
}

int Planner::external(std::optional<int> alias) {
  const int memory = static_cast<int>(memories_.size());
  memories_.push_back({alias.value_or(memory)});
  uses_.emplace_back();
  return memory;
}

Place Planner::scratch(const Array& layout) {
  const int memory = external();
  memories_[memory].scratch_bytes = round_up(std::max<Index>(layout.bytes(), 1), alignment);
  return {layout, memory, 0};
}

Place Planner::constant(const Array& array) {
  const Extent extent = extent_of(array);
  plan_.constants.push_back({external(), std::ssize(constant_bytes_)});
  constant_bytes_.insert(constant_bytes_.end(), array.as<std::byte>() + extent.begin,
                         array.as<std::byte>() + extent.end);
  constant_bytes_.resize(round_up(std::ssize(constant_bytes_) + 1, alignment));
  return {array, plan_.constants.back().memory, -extent.begin};
}

Index Planner::add_check(Complaint complaint) {
  plan_.complaints.push_back(std::move(complaint));
  return std::ssize(plan_.complaints);
}

void Planner::begin(std::string_view op, bool is_final) {
  op_ = op;
  is_final_ = is_final;
}

bool Planner::conflict(const Footprint& a, const Footprint& b) const {
  if ((!a.writes && !b.writes) || memories_[a.memory].storage != memories_[b.memory].storage) return false;
  return a.memory != b.memory ||
         (!(a.is_part && b.is_part) && a.extent.begin < b.extent.end && b.extent.begin < a.extent.end);
}

std::vector<int> Planner::predecessors(const std::vector<Footprint>& footprints) const {
  std::vector<int> found;
  for (const Footprint& footprint : footprints) {
    for (const auto& uses :
         std::span(uses_[memories_[footprint.memory].storage]).last(footprint.writes ? 2 : 1)) {
      for (const Use& use : uses) {
        if (conflict(use.footprint, footprint)) found.push_back(use.task);
      }
    }
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void Planner::remember(int task, const std::vector<Footprint>& footprints) {
  for (const Footprint& footprint : footprints) {
    auto& uses = uses_[memories_[footprint.memory].storage];
    // All that touches a memory follows its first whole write, and so all that came before in that storage.
    const Index whole = memories_[footprint.memory].scratch_bytes;
    if (footprint.writes && !footprint.is_part && whole > 0 && footprint.extent.bytes() > whole - alignment &&
        footprint.extent.begin == 0) {
      for (auto& list : uses)
        std::erase_if(list, [&](const Use& use) { return use.footprint.memory != footprint.memory; });
    }
    uses[footprint.writes ? 1 : 0].push_back({task, footprint});
  }
}

void Planner::add(Task task) {
  const std::vector<int> before = predecessors(task.footprints);
  const int last = static_cast<int>(tasks_.size()) - 1;
  const int earliest = before.empty() ? 0 : before.back();
  const bool is_scalar = task.kernel && task.kernel->shape.product() == 1;
  // A kernel joins the last task that it waits for, or else one beside it: the one before, such as an LSTM's
  // other gate, or for a single number the last such.
  for (const int candidate : {before.empty() ? -1 : earliest, is_scalar ? last_scalar_ : -1, last}) {
    if (!fuses_ || candidate < earliest || !task.kernel || !tasks_[candidate].kernel) continue;
    Task& host = tasks_[candidate];
    auto fused = fuse(*host.kernel, *task.kernel, std::bind_front(&Planner::conflict, this));
    if (!fused) continue;
    host.kernel = std::move(fused);
    host.library.reset();
    if (host.step.ops.back() != op_) host.step.ops.push_back(op_);
    return remember(candidate, task.footprints);
  }
  if (is_scalar) last_scalar_ = last + 1;
  remember(last + 1, task.footprints);
  tasks_.push_back(std::move(task));
}

void Planner::add(Kernel kernel, PointwiseMode mode, std::vector<Place> arrays) {
  const std::size_t before = tasks_.size();
  add(std::move(kernel));
  if (tasks_.size() > before) tasks_.back().library.emplace(mode, std::move(arrays));
}

void Planner::add(Kernel kernel) {
  kernel.is_skipped_after_failure = is_final_;
  kernel.prune();
  std::vector<Footprint> footprints = footprints_of(kernel);
  add(Task{{{op_}, by::kernel, {}}, std::move(footprints), std::move(kernel)});
}

void Planner::add(std::string_view runner, const std::vector<Place>& reads, const std::vector<Place>& writes,
                  Plan::Run run, std::optional<Index> algorithm_id) {
  Task task{{{op_}, runner, std::move(run), algorithm_id}, {}};
  for (const Place& place : reads) task.footprints.emplace_back(place, false);
  for (const Place& place : writes) task.footprints.emplace_back(place, true);
  if (runner == by::cpu) task.footprints.push_back(flag(true));
  add(std::move(task));
}

void Planner::remove_dead_stores() {
  std::vector<bool> is_read(memories_.size());
  for (Task& task : tasks_ | std::views::reverse) {
    if (task.kernel) {
      std::erase_if(task.kernel->accesses, [&](const Access& access) {
        return access.writes() && memories_[access.footprint->memory].scratch_bytes > 0 &&
               !is_read[access.footprint->memory];
      });
      task.kernel->prune();
      task.footprints = footprints_of(*task.kernel);
    }
    for (const Footprint& footprint : task.footprints)
      is_read[footprint.memory] = is_read[footprint.memory] || !footprint.writes;
  }
  std::erase_if(tasks_, [](const Task& task) { return task.footprints.empty(); });
}

void Planner::split_kernels() {
  for (Task& task : std::exchange(tasks_, {})) {
    const auto halves =
        task.kernel
            ? split(*task.kernel, [&](const Shape& shape, DType dtype) { return scratch(shape, dtype); })
            : std::nullopt;
    if (!halves) {
      tasks_.push_back(std::move(task));
      continue;
    }
    for (const Kernel& half : *halves) {
      if (!half.accesses.empty())
        tasks_.push_back({{std::exchange(task.step.ops, {}), by::kernel, {}}, footprints_of(half), half});
    }
  }
}

void Planner::place_scratch() {
  // Sharing a slot makes tasks wait for each other, which small memories are not worth.
  constexpr Index smallest_shared = 1 << 20;
  std::vector<const Task*> last_user(memories_.size());
  for (const Task& task : tasks_) {
    for (const Footprint& footprint : task.footprints) last_user[footprint.memory] = &task;
  }
  std::vector<std::optional<Index>> offsets(memories_.size());
  std::multimap<Index, int> free_slots;  // By size, each named by the memory that had it first.
  for (const Task& task : tasks_) {
    for (const Footprint& footprint : task.footprints) {
      auto& [storage, bytes] = memories_[footprint.memory];
      if (bytes == 0 || offsets[footprint.memory]) continue;
      if (const auto slot = free_slots.lower_bound(bytes);
          slot != free_slots.end() && slot->first <= 2 * bytes) {
        storage = free_slots.extract(slot).mapped();
      } else {
        offsets[storage] = std::exchange(plan_.arena_bytes, plan_.arena_bytes + bytes);
      }
      offsets[footprint.memory] = offsets[storage];
      plan_.scratch.push_back({footprint.memory, offsets[storage].value_or(0)});
    }
    for (const Footprint& footprint : task.footprints) {
      if (last_user[footprint.memory] != &task) continue;
      last_user[footprint.memory] = nullptr;
      const int slot = memories_[footprint.memory].storage;
      if (memories_[slot].scratch_bytes >= smallest_shared)
        free_slots.emplace(memories_[slot].scratch_bytes, slot);
    }
  }
}

void Planner::make_steps() {
  uses_.assign(memories_.size(), {});
  std::map<int, Source> sources;  // By step.
  for (Task& task : tasks_) {
    const std::vector<int> before = predecessors(task.footprints);
    int step = static_cast<int>(plan_.steps.size());
    if (task.library && agrees_with_cpu(task.library->first)) {
      task.step = {task.step.ops, by::cudnn, mapper(task.library->first, task.library->second)};
    } else if (task.kernel) {
      // The updates of a model's parameters share launches. Only they have this text, since it tests the
      // flag.
      Source source(*task.kernel);
      auto sharer = task.kernel->is_skipped_after_failure
                        ? sources.upper_bound(before.empty() ? -1 : before.back())
                        : sources.end();
      while (sharer != sources.end() && !sharer->second.absorb(source)) ++sharer;
      step = (sharer != sources.end() ? sharer : sources.emplace(step, std::move(source)).first)->first;
    }
    if (step == std::ssize(plan_.steps)) {
      plan_.steps.push_back(std::move(task.step));
      plan_.after.emplace_back();
    }
    plan_.after[step].insert(plan_.after[step].end(), before.begin(), before.end());
    remember(step, task.footprints);
    for (const Footprint& footprint : task.footprints) {
      if (footprint.writes) plan_.first_writers.try_emplace(footprint.memory, step);
    }
  }
  for (const auto& [step, source] : sources) plan_.steps[step].run = launcher(source);
}

Plan Planner::finish() && {
  remove_dead_stores();
  split_kernels();
  place_scratch();
  make_steps();
  plan_.memories = static_cast<int>(memories_.size());
  if (!constant_bytes_.empty()) {
    plan_.constant_memory = stream().allocate(std::ssize(constant_bytes_));
    upload(plan_.constant_memory->data, constant_bytes_.data(), std::ssize(constant_bytes_));
  }
  return std::move(plan_);
}

}  // namespace xg::kernels::cuda
