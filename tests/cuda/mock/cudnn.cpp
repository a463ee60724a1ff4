// cuDNN's backend API and dropout, by their definitions. As in the real one, the engines that the
// heuristics offer first are not deterministic or use TF32.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numbers>
#include <random>
#include <span>
#include <vector>

#include "device.hpp"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

struct cudnnDropoutStruct {
  float rate;
  void* states;
};

namespace gpu_mock {
namespace {

using Index = std::int64_t;
using Name = cudnnBackendAttributeName_t;

enum Engine : std::uint8_t { nondeterministic, tensor_core, plain, last_resort };

/// Every attribute is widened to eight bytes.
struct Descriptor {
  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<Index>> attributes{};
  Engine engine = plain;
  std::vector<Name> part_names{};  ///< The attributes that hold descriptors.

  const std::vector<Index>& list(Name name) const { return attributes.at(name); }
  Index number(Name name) const { return list(name).at(0); }
  const Descriptor& part(Name name) const { return *reinterpret_cast<const Descriptor*>(number(name)); }
};

Descriptor& as_ours(void* handle) { return *static_cast<Descriptor*>(handle); }

/// A tensor's description and address, which outlive the descriptors.
struct Tensor {
  Tensor(const Descriptor& tensor, const Descriptor& pack)
      : id(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        is_double(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_DOUBLE),
        shape(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list(CUDNN_ATTR_TENSOR_STRIDES)) {
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) return;
    const std::vector<Index>& ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    address = pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(std::ranges::find(ids, id) - ids.begin());
    require(address % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
            "a tensor is less aligned than was promised");
  }
  Index size() const { return shape[0] * strides[0]; }
  template <class T>
  T* elements() const {
    return reinterpret_cast<T*>(resolve(reinterpret_cast<void*>(address), size() * sizeof(T)));
  }
  std::vector<double> load() const {
    return is_double ? std::vector(elements<double>(), elements<double>() + size())
                     : std::vector<double>(elements<float>(), elements<float>() + size());
  }
  void store(const std::vector<double>& values) const {
    is_double ? void(std::ranges::copy(values, elements<double>()))
              : void(std::ranges::copy(values, elements<float>()));
  }

  Index id, address = 0;
  bool is_double;
  std::vector<Index> shape, strides;
};

/// The three directions are one sum, of x * y * w over a window, differentiated by each in turn.
struct Convolution {
  std::vector<Tensor> by_role;  // x, y and w.
  std::size_t result;
  std::vector<Index> before, stride, dilation;
  bool tf32;

  /// Calls `visit(x, y, w)` with the offsets of each position and tap, from `axis` on.
  void for_each_tap(std::size_t axis, const std::array<Index, 3>& at, const auto& visit) const {
    const Tensor& x = by_role[0];
    if (axis == x.shape.size()) return visit(at);
    for (Index out = 0; out < by_role[1].shape[axis]; ++out) {
      for (Index tap = 0; tap < by_role[2].shape[axis]; ++tap) {
        const Index in = (out * stride[axis - 2]) + (tap * dilation[axis - 2]) - before[axis - 2];
        if (in >= 0 && in < x.shape[axis])
          for_each_tap(axis + 1,
                       {at[0] + (in * x.strides[axis]), at[1] + (out * by_role[1].strides[axis]),
                        at[2] + (tap * by_role[2].strides[axis])},
                       visit);
      }
    }
  }

  void operator()() const {
    std::array values{by_role[0].load(), by_role[1].load(), by_role[2].load()};
    std::ranges::fill(values[result], 0);
    const std::size_t a = (result + 1) % 3;
    const std::size_t b = (result + 2) % 3;
    const Tensor& w = by_role[2];
    const Index filters_per_group = w.shape[0] / (by_role[0].shape[1] / w.shape[1]);
    for (Index sample = 0; sample < by_role[0].shape[0]; ++sample) {
      for_each_tap(2, {sample * by_role[0].strides[0], sample * by_role[1].strides[0], 0},
                   [&](const std::array<Index, 3>& cell) {
                     for (Index filter = 0; filter < w.shape[0]; ++filter) {
                       const Index first_channel = filter / filters_per_group * w.shape[1];
                       for (Index channel = 0; channel < w.shape[1]; ++channel) {
                         const std::array at{cell[0] + ((first_channel + channel) * by_role[0].strides[1]),
                                             cell[1] + (filter * by_role[1].strides[1]),
                                             cell[2] + (filter * w.strides[0]) + (channel * w.strides[1])};
                         values[result][at[result]] +=
                             rounded_if(tf32, values[a][at[a]]) * rounded_if(tf32, values[b][at[b]]);
                       }
                     }
                   });
    }
    by_role[result].store(values[result]);
  }
};

Convolution convolution_of(const Descriptor& operation, const Descriptor& pack, Engine engine) {
  const auto describe = [&](std::size_t result, Name settings, std::array<Name, 3> names) {
    const Descriptor& given = operation.part(settings);
    Convolution convolution{{},
                            result,
                            given.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                            given.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                            given.list(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                            false};
    for (const Name name : names) convolution.by_role.emplace_back(operation.part(name), pack);
    convolution.tf32 = engine == tensor_core && !convolution.by_role[0].is_double;
    for (std::size_t k = 0; k < convolution.before.size(); ++k) {
      const Index after = given.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)[k];
      const Index room = convolution.by_role[0].shape[k + 2] + convolution.before[k] + after -
                         (convolution.dilation[k] * (convolution.by_role[2].shape[k + 2] - 1)) - 1;
      require(after >= 0 && room >= 0 &&
                  (room / convolution.stride[k]) + 1 == convolution.by_role[1].shape[k + 2],
              "a convolution's sizes do not fit");
    }
    return convolution;
  };
  require(engine != tensor_core || !has_fault("sm_120"), "engine 58 makes illegal accesses on sm_120");
  require(engine != nondeterministic, "an engine that is not deterministic was chosen");
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return describe(1, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W});
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return describe(
        0, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W});
  }
  return describe(
      2, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW});
}

/// `b` is the second operand, or the arriving gradient. With the fault "drops_nan", max and min are C's.
double pointwise(Index mode, double x, double b, double t) {
  static const bool drops_nan = has_fault("drops_nan");
  const auto sigmoid = [](double z) { return 1 / (1 + std::exp(-z)); };
  const auto phi = [&] { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const auto times = [](double weight, double z) { return weight == 0 ? 0 : weight * z; };
  const bool has_nan = !drops_nan && (std::isnan(x) || std::isnan(b));
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_MIN: return has_nan ? NAN : std::fmin(x, b);
    case CUDNN_POINTWISE_MAX: return has_nan ? NAN : std::fmax(x, b);
    case CUDNN_POINTWISE_SQRT: return std::sqrt(x);
    case CUDNN_POINTWISE_RELU_FWD: return x <= 0 ? 0 : x;
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x) * (1 - 0x1p-17);  // The hardware's approximation.
    case CUDNN_POINTWISE_SIGMOID_FWD: return sigmoid(x);
    case CUDNN_POINTWISE_ELU_FWD: return x > 0 ? x : std::expm1(x);
    case CUDNN_POINTWISE_GELU_FWD: return times(phi(), x);
    case CUDNN_POINTWISE_SOFTPLUS_FWD: return std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x)));
    case CUDNN_POINTWISE_SWISH_FWD: return times(sigmoid(x), x);
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    case CUDNN_POINTWISE_RELU_BWD: return x <= 0 ? 0 : b;
    default: break;
  }
  const auto slope = [&](double value) { return b * static_cast<float>(value); };
  switch (mode) {
    case CUDNN_POINTWISE_TANH_BWD: return slope(1 / std::pow(std::cosh(x), 2));
    case CUDNN_POINTWISE_SIGMOID_BWD: return slope(sigmoid(x) * sigmoid(-x));
    case CUDNN_POINTWISE_ELU_BWD: return slope(x > 0 ? 1 : std::exp(x));
    case CUDNN_POINTWISE_GELU_BWD:
      return slope(phi() + times(std::exp(-x * x / 2), x / std::sqrt(2 * std::numbers::pi)));
    case CUDNN_POINTWISE_SOFTPLUS_BWD: return slope(sigmoid(x));
    default: return slope(sigmoid(x) + times(sigmoid(x) * sigmoid(-x), x));
  }
}

std::function<void()> pointwise_graph(const std::vector<Index>& operations, const Descriptor& pack) {
  struct Step {
    Index mode;
    std::vector<Tensor> operands;
  };
  std::vector<Step> steps;
  for (const Index handle : operations) {
    const Descriptor& operation = as_ours(reinterpret_cast<void*>(handle));
    Step& step = steps.emplace_back(Step{
        operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).number(CUDNN_ATTR_POINTWISE_MODE), {}});
    for (const Name name : {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                            CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC,
                            CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_POINTWISE_DXDESC}) {
      if (operation.attributes.contains(name)) step.operands.emplace_back(operation.part(name), pack);
    }
  }
  return [steps] {
    std::map<Index, std::vector<double>> virtuals;
    for (const auto& [mode, operands] : steps) {
      std::vector<std::vector<double>> in;
      for (const Tensor& operand : std::span(operands).first(operands.size() - 1))
        in.push_back(operand.address != 0 ? operand.load() : virtuals.at(operand.id));
      std::vector<double>& out = virtuals[operands.back().id] = in[0];
      for (std::size_t i = 0; i < out.size(); ++i)
        out[i] = pointwise(mode, in[0][i], in[in.size() / 2][i], in.back()[i]);
      if (operands.back().address != 0) operands.back().store(out);
    }
  };
}

const Descriptor& get_graph(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
}

/// As in the real library, the fast engines for a convolution need a copy of each operand.
Index count_workspace_bytes(const Descriptor& plan) {
  if (plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == last_resort) return 0;
  const Descriptor& operation = get_graph(plan).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  Index bytes = 0;
  for (const Name name : operation.part_names) {
    const Descriptor& part = operation.part(name);
    if (part.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      bytes += 4 * part.number(CUDNN_ATTR_TENSOR_DIMENSIONS) * part.number(CUDNN_ATTR_TENSOR_STRIDES);
  }
  return operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR ? 0 : bytes;
}

/// The real states take megabytes. Each `seed` copies them with a kernel, which is slow here.
constexpr std::size_t state_bytes = 10000;

cudnnStatus_t drop(cudnnHandle_t handle, cudnnDropoutStruct dropout, cudnnTensorDescriptor_t described,
                   const void* x, void* y, void* reserve, std::size_t reserve_bytes, bool draws) {
  cudnnDataType_t type{};
  std::array<int, 4> shape{};
  std::array<int, 4> strides{};
  int rank = 0;
  cudnnGetTensorNdDescriptor(described, 4, &type, &rank, shape.data(), strides.data());
  const std::size_t count = std::size_t{1} * shape[0] * strides[0];
  if (8 * reserve_bytes < count) return CUDNN_STATUS_BAD_PARAM;
  const auto apply = [=]<class T>(T /*type*/) {
    auto* mask = reinterpret_cast<std::uint8_t*>(resolve(reserve, reserve_bytes));
    if (draws) {
      auto& state = *reinterpret_cast<std::uint64_t*>(resolve(dropout.states, state_bytes));
      std::mt19937_64 random(state);
      std::fill_n(mask, reserve_bytes, 0);
      for (std::size_t i = 0; i < count; ++i)
        mask[i / 8] |= std::bernoulli_distribution(dropout.rate)(random) ? 0 : 1 << i % 8;
      state = random();
    }
    const auto* from = reinterpret_cast<const T*>(resolve(x, count * sizeof(T)));
    auto* to = reinterpret_cast<T*>(resolve(y, count * sizeof(T)));
    for (std::size_t i = 0; i < count; ++i)
      to[i] = (mask[i / 8] >> i % 8 & 1) != 0 ? from[i] / (1 - T{dropout.rate}) : 0;
  };
  enqueue(handle->stream, [=] { type == CUDNN_DATA_DOUBLE ? apply(0.0) : apply(0.0F); });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace
}  // namespace gpu_mock

using namespace gpu_mock;

std::size_t cudnnGetCudartVersion() { return has_fault("cudnn_for_cuda_12") ? 12090 : CUDART_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return has_fault("cudnn_handle") ? CUDNN_STATUS_NOT_INITIALIZED
                                   : (*handle = new cudnnContext, CUDNN_STATUS_SUCCESS);
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return delete handle, CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return handle->stream = stream, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  return *made = new Descriptor{type}, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return delete &as_ours(descriptor), CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  if (as_ours(descriptor).type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  if (has_fault("cudnn_allocation_once")) {
    unsetenv("XGRAD_MOCK_FAULT");
    return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  }
  if (has_fault("cudnn_allocation")) return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return has_fault("cudnn_plan") ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, Index count, const void* values) {
  constexpr std::array wide{CUDNN_TYPE_INT64, CUDNN_TYPE_DOUBLE, CUDNN_TYPE_VOID_PTR, CUDNN_TYPE_HANDLE,
                            CUDNN_TYPE_BACKEND_DESCRIPTOR};
  const Index width = std::ranges::count(wide, type) > 0 ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  std::vector<Index>& list = as_ours(descriptor).attributes[name] = std::vector<Index>(count);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) as_ours(descriptor).part_names.push_back(name);
  for (Index i = 0; i < count; ++i)
    std::memcpy(&list[i], static_cast<const char*>(values) + (i * width), width);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t /*type*/, Index room, Index* count,
                                       void* values) {
  const Descriptor& self = as_ours(descriptor);
  const auto given = [&](Index i) -> Descriptor& { return as_ours(static_cast<void**>(values)[i]); };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = room == 0 ? 5 : 4;
    for (Index i = 0; i < std::min(room, *count); ++i) {
      given(i).engine = static_cast<Engine>(i);
      given(i).attributes = self.attributes;
    }
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    given(0).engine = self.engine;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        std::array{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
                   CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}[self.engine];
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
    *static_cast<Index*>(values) = std::array{25, 58, 1, 0}[self.engine];
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<Index*>(values) = count_workspace_bytes(self);
  } else {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const Descriptor& config = as_ours(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Descriptor& graph = get_graph(as_ours(plan));
  const Descriptor& first = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& pack = as_ours(variant_pack);
  const bool is_pointwise = first.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
  // The pointwise engine has a block on the grid's y axis for each 8 elements of the last axis.
  const bool has_illegal_grid =
      is_pointwise &&
      first.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC).list(CUDNN_ATTR_TENSOR_DIMENSIONS).back() >
          Index{8} * 65535;
  if (get_status(handle->stream) != cudaSuccess || has_illegal_grid || has_fault("cudnn_launch"))
    return CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER;
  if (has_fault("cudnn_result")) return CUDNN_STATUS_SUCCESS;
  enqueue_with_workspace(handle->stream,
                         reinterpret_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
                         count_workspace_bytes(as_ours(plan)),
                         is_pointwise ? pointwise_graph(graph.list(CUDNN_ATTR_OPERATIONGRAPH_OPS), pack)
                                      : convolution_of(first, pack, config.engine));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateDropoutDescriptor(cudnnDropoutDescriptor_t* made) {
  return *made = new cudnnDropoutStruct{}, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDestroyDropoutDescriptor(cudnnDropoutDescriptor_t dropout) {
  return delete dropout, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t /*handle*/, std::size_t* bytes) {
  return *bytes = state_bytes, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRestoreDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t /*handle*/,
                                            float rate, void* states, std::size_t bytes,
                                            unsigned long long /*seed*/) {
  *dropout = {rate, states};
  return bytes >= state_bytes ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INVALID_VALUE;
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t handle, float rate,
                                        void* states, std::size_t bytes, unsigned long long seed) {
  enqueue(handle->stream, [=] { std::memcpy(resolve(states, bytes), &seed, sizeof seed); });
  return cudnnRestoreDropoutDescriptor(dropout, handle, rate, states, bytes, seed);
}

cudnnStatus_t cudnnDropoutForward(cudnnHandle_t handle, cudnnDropoutDescriptor_t dropout,
                                  cudnnTensorDescriptor_t described, const void* x,
                                  cudnnTensorDescriptor_t /*of_y*/, void* y, void* reserve,
                                  std::size_t bytes) {
  return drop(handle, *dropout, described, x, y, reserve, bytes, true);
}

cudnnStatus_t cudnnDropoutBackward(cudnnHandle_t handle, cudnnDropoutDescriptor_t dropout,
                                   cudnnTensorDescriptor_t described, const void* g,
                                   cudnnTensorDescriptor_t /*of_dx*/, void* dx, void* reserve,
                                   std::size_t bytes) {
  return drop(handle, *dropout, described, g, dx, reserve, bytes, false);
}
