// ONNX models, in and out. It is a library of its own, so that libxgrad links no protobuf: link `xgrad-onnx`.
#pragma once
#include <array>
#include <iosfwd>
#include <optional>

#include "xgrad/detail/tree.hpp"
#include "xgrad/safetensors.hpp"
#include "xgrad/scope.hpp"

namespace xg {

/// An input or an output of a model.
struct OnnxPort {
  struct Axis {
    std::optional<Index> size{};  ///< Nothing, if it may vary.
    std::string name{};
  };
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<Axis>> shape{};  ///< Nothing, if the file does not say.
};
/// Prints as "x: float32 (batch, 3)".
std::ostream& operator<<(std::ostream& out, const OnnxPort& port);

/// A file does not say which of its stored tensors were trained. These overrule the guess, by name.
struct LoadOnnxOptions {
  std::vector<std::string> parameters{};
  std::vector<std::string> constants{};
};

/// A function over Tensors, made of ordinary ops. Copies share their Variables, and any number of threads may
/// call them.
class OnnxModel {
 public:
  /// The first output, from all of the inputs in order.
  template <std::convertible_to<Tensor>... Inputs>
  Tensor operator()(const Inputs&... inputs) const {
    return run(std::array<Tensor, sizeof...(inputs)>{inputs...})[0];
  }
  /// All of the outputs.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs) const {
    return run(std::span(inputs.begin(), inputs.size()));
  }
  NamedTensors run_by_name(const NamedTensors& inputs) const;

  const std::vector<OnnxPort>& inputs() const;
  const std::vector<OnnxPort>& outputs() const;

  /// The weights, under their names in the file.
  const nn::Scope& scope() const;
  State state() const { return scope().state(); }
  std::vector<Variable> parameters() const { return scope().parameters(); }

  /// Writes the model as it was read, with the values that its Variables have now.
  void save(const std::filesystem::path& path) const;

 private:
  friend OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options);
  struct Loaded;
  explicit OnnxModel(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

/// A model that needs what xgrad lacks is an Error that lists all of it.
OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options = {});

/// A file of one tensor, such as the `input_0.pb` that comes with a published model.
Tensor load_onnx_tensor(const std::filesystem::path& path);

/// An axis of an input whose length may vary. Axes of one name always have the same length.
struct VaryingAxis {
  Index input = 0, axis = 0;
  std::string name = "batch";
};

struct SaveOnnxOptions {
  State weights{};                     ///< Names the Variables. Any others are numbered.
  std::vector<std::string> inputs{};   ///< By default "input_0", "input_1" and so on.
  std::vector<std::string> outputs{};  ///< Likewise.
  /// By default, axis 0 of every input that has axes, as "batch". With an empty list, every size is fixed.
  std::optional<std::vector<VaryingAxis>> varying{};
};

namespace detail {
void save_onnx(const std::filesystem::path& path, const SaveOnnxOptions& options, const TensorFunction& f,
               const Leaves& examples);
}

/// Traces `f`, whose arguments and result are Tensors or trees of them, and writes it with its weights. Only
/// the examples' shapes and dtypes count. `f` is called several times, to see what varies with each axis.
template <class F, class... Args>
void save_onnx(const std::filesystem::path& path, const SaveOnnxOptions& options, F&& f,
               const Args&... examples) {
  static_assert((detail::is_tree<detail::Held<Args>> && ...),
                "an input of a model must be a Tensor; capture any other argument instead");
  auto call = detail::flat_call(f, examples...);
  detail::save_onnx(path, options, call.function(), call.inputs());
}

template <class F, class... Args>
  requires(!std::is_same_v<std::decay_t<F>, SaveOnnxOptions>)
void save_onnx(const std::filesystem::path& path, F&& f, const Args&... examples) {
  save_onnx(path, SaveOnnxOptions{}, f, examples...);
}

}  // namespace xg
