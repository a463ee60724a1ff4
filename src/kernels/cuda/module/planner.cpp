#include "kernels/cuda/module/planner.hpp"

#include <limits>
#include <numeric>

namespace xg::kernels::cuda {

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle), "create a descriptor");
  handle_.reset(handle, Destroy<cudnnBackendDestroyDescriptor>());
}

Descriptor& Descriptor::set(Name name, Type type, Index count, const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values), "set an attribute");
  return *this;
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "finalize a descriptor");
  return *this;
}

Index Descriptor::read(Name name, Type type, Index room, void* values) const {
  Index count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, room, &count, values), "read an attribute");
  return count;
}

void CudnnPlan::execute(cudnnHandle_t handle, std::span<void* const> arrays, void* workspace) const {
  std::vector<Index> ids(arrays.size());
  std::iota(ids.begin(), ids.end(), 1);
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(arrays),
           static_cast<const void*>(arrays.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  check(cudnnBackendExecute(handle, parts.back().get(), pack.get()), "execute a plan");
}

cudnnDataType_t cudnn_type(DType dtype) { return dtype == DType::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT; }

namespace {

using Extents = std::vector<Index>;
using Notes = std::vector<cudnnBackendNumericalNote_t>;

/// Engines with published faults: illegal accesses on sm_120, and results that vary on sm_86.
bool is_faulty(Index engine, int architecture) {
  return (architecture == 120 && (engine == 58 || engine == 63) && cublasLtGetVersion() < 130601) ||
         (architecture == 86 && engine == 5 && cudnnGetVersion() / 100 == 923);
}

/// Whether the status reports the machine's state, and not a limit of one engine. Trying the next engine
/// after such a failure would make a result's bits depend on free memory.
bool is_runtime_failure(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

class GraphBuilder {
 public:
  GraphBuilder(const Target& target, Index alignment) : target_(target), alignment_(alignment) {}

  Descriptor add(cudnnBackendDescriptorType_t type) { return plan_.parts.emplace_back(type); }
  Descriptor add_operation(cudnnBackendDescriptorType_t type) {
    operations_.push_back(add(type).get());
    return plan_.parts.back();
  }

  /// Numbered in the order of the calls. A virtual one is never stored.
  Descriptor tensor(cudnnDataType_t type, const Extents& shape, const Extents& strides,
                    bool is_virtual = false) {
    return add(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ++tensors_)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment_)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  /// With the first engine that the heuristics offer and that has none of the `excluded_notes`.
  CudnnPlan finish(const Notes& excluded_notes, Index max_workspace_bytes) && {
    Descriptor graph = add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (target_.handle != nullptr)
      graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
    graph
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(operations_),
             static_cast<const void*>(operations_.data()))
        .finalize();
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& config : configs(graph, mode)) {
        if (try_engine(config, excluded_notes) && try_plan(config, max_workspace_bytes))
          return std::move(plan_);
      }
    }
    throw_error<UnsupportedError>("cudnn", "no engine supports this problem. {}", last_rejection_);
  }

 private:
  bool finalizes(const Descriptor& descriptor) {
    const cudnnStatus_t status = cudnnBackendFinalize(descriptor.get());
    if (is_runtime_failure(status)) check(status, "load a plan");
    if (status != CUDNN_STATUS_SUCCESS) last_rejection_ = describe(status);
    return status == CUDNN_STATUS_SUCCESS;
  }

  std::vector<Descriptor> configs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
    Descriptor heuristics = add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (target_.properties != nullptr) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target_.properties);
    std::vector<Descriptor> found;
    if (!finalizes(heuristics)) return found;
    std::vector<cudnnBackendDescriptor_t> handles(
        heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
    if (handles.empty()) return found;
    for (auto& handle : handles) handle = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
    // It can deliver fewer than it announced.
    const Index delivered = heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                            std::ssize(handles), static_cast<void*>(handles.data()));
    found.erase(found.begin() + std::min(delivered, std::ssize(found)), found.end());
    return found;
  }

  bool try_engine(const Descriptor& config, const Notes& excluded_notes) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t handle = engine.get();
    config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle));
    Notes notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes),
                             notes.data()));
    engine.read(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &plan_.engine);
    return std::ranges::find_first_of(notes, excluded_notes) == notes.end() &&
           !is_faulty(plan_.engine, target_.architecture);
  }

  bool try_plan(const Descriptor& config, Index max_workspace_bytes) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (target_.handle != nullptr)
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
    if (target_.properties != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target_.properties);
    if (!finalizes(plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config))) return false;
    plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &plan_.workspace_bytes);
    if (plan_.workspace_bytes > max_workspace_bytes) return false;
    plan_.parts.insert(plan_.parts.end(), {config, plan});
    return true;
  }

  Target target_;
  Index alignment_, tensors_ = 0;
  std::vector<cudnnBackendDescriptor_t> operations_;
  CudnnPlan plan_;
  std::string last_rejection_;
};

/// cuDNN tells the layout from the strides, so even an axis of one element gets its packed stride.
Extents channels_last(const Extents& shape) {
  Extents strides(shape.size(), 1);
  Index step = shape[1];
  for (std::size_t axis = shape.size() - 1; axis > 1; step *= shape[axis--]) strides[axis] = step;
  strides[0] = step;
  return strides;
}

struct Direction {
  cudnnBackendDescriptorType_t operation;
  std::array<Descriptor::Name, 3> by_role;
  Descriptor::Name convolution, alpha, beta;
};

constexpr std::array<Direction, 3> direction_by_result{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

constexpr std::array<cudnnPointwiseMode_t, pointwise_modes.size()> cudnn_modes{
    CUDNN_POINTWISE_ADD,      CUDNN_POINTWISE_MUL,          CUDNN_POINTWISE_MIN,
    CUDNN_POINTWISE_MAX,      CUDNN_POINTWISE_SQRT,         CUDNN_POINTWISE_RELU_FWD,
    CUDNN_POINTWISE_TANH_FWD, CUDNN_POINTWISE_SIGMOID_FWD,  CUDNN_POINTWISE_ELU_FWD,
    CUDNN_POINTWISE_GELU_FWD, CUDNN_POINTWISE_SOFTPLUS_FWD, CUDNN_POINTWISE_SWISH_FWD,
    CUDNN_POINTWISE_RELU_BWD, CUDNN_POINTWISE_TANH_BWD,     CUDNN_POINTWISE_SIGMOID_BWD,
    CUDNN_POINTWISE_ELU_BWD,  CUDNN_POINTWISE_GELU_BWD,     CUDNN_POINTWISE_SOFTPLUS_BWD,
    CUDNN_POINTWISE_SWISH_BWD};

using Operands = std::initializer_list<std::pair<Descriptor::Name, Descriptor>>;

void add_pointwise(GraphBuilder& builder, cudnnPointwiseMode_t mode, Operands operands) {
  Descriptor function = builder.add(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
      .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE, 0.0)
      .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE, 0.0)
      .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, std::numeric_limits<double>::max());
  for (const auto name :
       {CUDNN_ATTR_POINTWISE_ELU_ALPHA, CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA, CUDNN_ATTR_POINTWISE_SWISH_BETA})
    function.set(name, CUDNN_TYPE_DOUBLE, 1.0);
  Descriptor operation = builder.add_operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (const auto& [name, tensor] : operands) operation.set(name, tensor);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize()).finalize();
}

}  // namespace

CudnnPlan plan_convolution(const Target& target, const Convolution& convolution, Index alignment) {
  const auto& [result, dtype, batch, channels, filters, groups, window, tf32] = convolution;
  // cuDNN has more engines for two dimensions than for three.
  const auto axes = std::span(window).subspan(window[0] == WindowAxis() ? 1 : 0);
  const auto along = [&](Index WindowAxis::* field, Extents first = {}) {
    for (const WindowAxis& axis : axes) first.push_back(axis.*field);
    return first;
  };
  GraphBuilder builder(target, alignment);
  const Direction& direction = direction_by_result[result];
  Descriptor operation = builder.add_operation(direction.operation);
  const std::array shapes{along(&WindowAxis::input, {batch, channels}),
                          along(&WindowAxis::output, {batch, filters}),
                          along(&WindowAxis::taps, {filters, channels / groups})};
  for (std::size_t role = 0; role < shapes.size(); ++role)
    operation.set(direction.by_role[role],
                  builder.tensor(cudnn_type(dtype), shapes[role], channels_last(shapes[role])));
  operation.set(
      direction.convolution,
      builder.add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Index{std::ssize(axes)})
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype))
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, along(&WindowAxis::pad_before))
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, along(&WindowAxis::pad_after))
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, along(&WindowAxis::stride))
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, along(&WindowAxis::dilation))
          .finalize());
  if (dtype == DType::f64) {
    operation.set(direction.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(direction.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(direction.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(direction.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  operation.finalize();

  // FFT and Winograd engines lose digits, and spread one NaN over its neighbours.
  Notes excluded_notes{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                       CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
                       CUDNN_NUMERICAL_NOTE_WINOGRAD};
  // On float32, tensor cores mean TF32, though no note says that inputs are rounded.
  if (dtype == DType::f32 && !tf32) excluded_notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  // The fast float32 engines need about as much workspace as x and y together. The limit does not depend on
  // free memory, since the engine determines a result's bits.
  return std::move(builder).finish(excluded_notes, target.memory_bytes / 4);
}

CudnnPlan plan_pointwise(const Target& target, PointwiseMode mode, Index count, Index alignment) {
  constexpr auto x = CUDNN_ATTR_OPERATION_POINTWISE_XDESC;
  constexpr auto b = CUDNN_ATTR_OPERATION_POINTWISE_BDESC;
  constexpr auto y = CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
  GraphBuilder builder(target, alignment);
  // The engine puts the last axis on the grid's y axis, which ends at 65,535 blocks, and the rows on x.
  const auto row = [&](bool is_virtual = false) {
    return builder.tensor(CUDNN_DATA_FLOAT, {1, count / pointwise_row_length, pointwise_row_length},
                          {count, pointwise_row_length, 1}, is_virtual);
  };
  const Descriptor first = row();
  const Descriptor second = row();
  if (arity_of(mode) == 1) {
    add_pointwise(builder, cudnn_modes[mode], {{x, first}, {y, second}});
  } else if (!is_backward(mode)) {
    add_pointwise(builder, cudnn_modes[mode], {{x, first}, {b, second}, {y, row()}});
  } else {
    // A gradient of zero stays zero, even where the slope is NaN.
    const Descriptor result = row();
    const Descriptor product = row(true);
    add_pointwise(builder, cudnn_modes[mode],
                  {{CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, first},
                   {x, second},
                   {CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, product}});
    add_pointwise(builder, CUDNN_POINTWISE_BINARY_SELECT,
                  {{CUDNN_ATTR_OPERATION_POINTWISE_TDESC, first}, {x, product}, {b, first}, {y, result}});
  }
  // The only engine has the note for tensor cores, though it multiplies no matrices.
  return std::move(builder).finish({}, 0);
}

}  // namespace xg::kernels::cuda
