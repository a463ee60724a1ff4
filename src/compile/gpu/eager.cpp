// A call outside `compile` runs on the GPU as a program of one instruction.
#include <algorithm>
#include <mutex>

#include "compile/gpu/bindings.hpp"
#include "compile/gpu/choice.hpp"
#include "compile/gpu/decompose.hpp"
#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "graph/placement.hpp"
#include "kernels/cuda/recent.hpp"

namespace xg::compiler::gpu {
namespace {

namespace cuda = kernels::cuda;
using detail::Arrays;
using detail::node_of;

struct Call {
  const OpHandle& op;
  Arrays inputs, outputs, written;
};

struct Prepared {
  OpHandle op;
  std::vector<kernels::Extent> used;
  std::optional<Translation> translation;  ///< None if it takes the host.
};

bool is_one(Array* input) {
  return input->rank() == 0 && input->dtype == DType::f32 && node_of(input).buffer == nullptr &&
         *input->as<float>() == 1;
}

/// The results are the outputs and then the written inputs.
Prepared prepare(const Call& call) {
  Program program;
  Instruction instruction{.op = call.op};
  TranslateOptions options;
  for (Array* input : call.inputs) {
    instruction.inputs.push_back(program.add_root(*input, Home::input, std::ssize(instruction.inputs)));
    options.is_one.push_back(is_one(input));
  }
  const auto add_result = [&](const Array* layout) {
    return layout == nullptr ? none
                             : program.results.emplace_back(
                                   program.add_root(*layout, Home::result, std::ssize(program.results)));
  };
  std::ranges::transform(call.outputs, std::back_inserter(instruction.outputs), add_result);
  std::ranges::transform(call.written, std::back_inserter(instruction.written), add_result);
  program.instructions.push_back(std::move(instruction));
  split_updates(program);
  decompose(program);
  remove_views(program);
  merge_duplicates(program);
  remove_dead_code(program);

  std::vector<Index> shifts(program.shifts.size() + 1);
  program.add_up_shifts({}, shifts);
  Offsets offsets(program, shifts);
  Translation translation = translate(program, offsets, options);
  return {call.op, std::move(offsets.used),
          translation.uses_host ? std::nullopt : std::optional(std::move(translation))};
}

std::shared_ptr<const Prepared> find_prepared(const Call& call) {
  const Op& op = *call.op;
  std::vector<Index> key{reinterpret_cast<Index>(&typeid(op)),
                         static_cast<Index>(std::hash<std::string_view>()(call.op->name())),
                         Index{cuda::tf32_is_allowed}};
  for (const Arrays arrays : {call.inputs, call.outputs}) {
    for (Array* array : arrays) {
      key.insert(key.end(), {static_cast<Index>(array->dtype), array->rank(),
                             Index{array->data != nullptr && is_one(array)}});
      for (const Shape* list : {&array->shape, &array->strides})
        key.insert(key.end(), list->begin(), list->end());
    }
  }
  // Calls that differ only in their settings share a key.
  constexpr std::size_t most_alike = 16;
  using Alike = std::vector<std::shared_ptr<const Prepared>>;
  static auto& cache = *new cuda::Recent<std::vector<Index>, Alike>(2048);
  static constinit std::mutex mutex;
  const auto entry = [&]() -> Alike& { return cache.find_or(key, [] { return Alike(); }); };
  std::unique_lock lock(mutex);
  for (const auto& prepared : entry()) {
    if (prepared->op->same_as(*call.op)) return prepared;
  }
  lock.unlock();
  auto prepared = std::make_shared<const Prepared>(prepare(call));
  // An op with no settings to compare, such as a custom rule, may hold anything.
  if (!call.op->traits().pure && call.op.use_count() > 0 && !has_region(*call.op)) return prepared;
  lock.lock();
  Alike& alike = entry();
  alike.insert(alike.begin(), prepared);
  alike.resize(std::min(alike.size(), most_alike));
  return prepared;
}

bool is_wanted(const Call& call) {
  const Device device = detail::chosen_device();
  if (device == Device::cuda) cuda::stream();
  if (!is_built_in(*call.op)) return false;
  if (device == Device::cuda || (cuda::was_opened && needs_gpu(*call.op))) return true;
  if (device == Device::cpu) return false;
  if (std::ranges::any_of(call.inputs, [](Array* input) { return is_from_gpu(node_of(input)); })) return true;
  // Counting takes longer than a small op does, and no product of small operands has enough work.
  const auto is_large = [](const Array* array) {
    return array->size * array->size >= least_work / 64 || array->size >= least_work;
  };
  return (std::ranges::any_of(call.inputs, is_large) || std::ranges::any_of(call.outputs, is_large)) &&
         multiply_adds(*call.op, call.inputs, call.outputs) >= least_work && has_gpu();
}

void run(const Call& call, const Translation& translation, std::span<const kernels::Extent> used) {
  std::vector<Array*> results(call.outputs.begin(), call.outputs.end());
  std::vector<bool> is_in_place(results.size());
  for (std::size_t i = 0; i < call.written.size(); ++i) {
    if (call.written[i] == nullptr) continue;
    results.push_back(call.written[i]);
    is_in_place.push_back(call.written[i] == call.inputs[i]);
  }
  Bindings::Room room;
  Bindings bindings(translation, room);
  for (const Port& port : translation.ports) {
    if (port.is_written()) {
      bindings.write(port, node_of(results[port.position]), is_in_place[port.position]);
    } else {
      bindings.read(port, node_of(call.inputs[port.position]), used[port.root]);
    }
  }
  const cuda::Plan& plan = translation.plan;
  bindings.send(!plan.complaints.empty());
  bindings.run([&](std::size_t& queued_step_count) {
    for (; queued_step_count < plan.steps.size(); ++queued_step_count)
      plan.steps[queued_step_count].run(bindings.addresses);
  });
  cuda::count([&](cuda::Tally& open) { ++open.calls[{std::string(call.op->name()), plan.main_runner()}]; });
}

}  // namespace
}  // namespace xg::compiler::gpu

bool xg::detail::runs_on_gpu(const OpHandle& op, Arrays inputs, Arrays outputs, Arrays written) {
  using namespace compiler::gpu;
  const Call call{op, inputs, outputs, written};
  try {
    if (const auto prepared = is_wanted(call) ? find_prepared(call) : nullptr;
        prepared && prepared->translation) {
      run(call, *prepared->translation, prepared->used);
      return true;
    }
  } catch (const cuda::DeviceError&) {
    if (chosen_device() == Device::cuda || needs_gpu(*op)) throw;
    for (Array* output : outputs) node_of(output).free_elements();
  }
  cuda::count([&](cuda::Tally& open) { ++open.calls[{std::string(op->name()), cuda::by::cpu}]; });
  return false;
}
