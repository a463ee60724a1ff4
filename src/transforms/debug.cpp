#include "xgrad/debug.hpp"

#include <cmath>
#include <sstream>

#include "kernels/cpu/copy.hpp"
#include "kernels/dispatch.hpp"
#include "ops/common.hpp"

namespace xg {

using namespace detail;

namespace {

/// Gives its input back, and shows the arriving gradient to `see`.
class Marker : public Op {
 public:
  using See = std::function<Tensor(const Tensor& gradient)>;
  Marker(std::string label, See see)
      : Op({.form = ops::Form::linear, .reads = ops::Reads::nothing}),
        label_(std::move(label)),
        see_(std::move(see)) {}

  std::string_view name() const override { return label_; }
  void infer(InferContext& ctx) const override { ctx.add_view(ctx.input(0).shape, ctx.input(0).strides); }
  void compute(ComputeContext& /*ctx*/) const override {}
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, see_(ctx.output_grad(0))); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return ops::call_on_whole_batch(ctx); }

 private:
  std::string label_;
  See see_;
};

class Name : public Marker {
 public:
  explicit Name(const std::string& label)
      : Marker(label, [label](const Tensor& gradient) { return named(gradient, "gradient of " + label); }) {}
};

class CallHook : public Op {
 public:
  explicit CallHook(Hook hook) : hook_(std::move(hook)) {}
  std::string_view name() const override { return "on_value"; }
  void infer(InferContext& /*ctx*/) const override {}
  // A copy, since the hook may keep it and a compiled program's memory is used again.
  void compute(ComputeContext& ctx) const override { hook_(tensor(ctx.input_array(0))); }

 private:
  Hook hook_;
};

class FiniteWatcher : public Watcher {
 public:
  explicit FiniteWatcher(const FiniteCheckOptions& options) : options_(options) {}

  void finished(const Op& op, Arrays inputs, Arrays outputs, Arrays written) override {
    if (dynamic_cast<const Name*>(&op) != nullptr) last_name_ = op.name();
    for (const Arrays results : {outputs, written}) {
      for (Array* result : results) {
        if (result == nullptr || node_of(result).is_view) continue;
        if (const auto value = first_offender(*result)) report(op, inputs, *value);
      }
    }
  }

 private:
  std::optional<double> first_offender(const Array& array) const {
    if (!is_differentiable(array.dtype)) return std::nullopt;
    const kernels::Packed packed(array);
    return kernels::with_float(array.dtype, [&]<class T>() -> std::optional<double> {
      for (const T value : std::span(packed.as<T>(), array.size)) {
        if (std::isnan(value) || (std::isinf(value) && !options_.allow_infinity)) return value;
      }
      return std::nullopt;
    });
  }

  [[noreturn]] void report(const Op& op, Arrays inputs, double value) const {
    std::ostringstream context;
    constexpr std::size_t most_listed = 8;  // An optimizer's step has hundreds.
    for (const Array* input : inputs) {
      const bool offends = first_offender(*input).has_value();
      if (inputs.size() > most_listed && !offends) continue;
      context << (context.view().empty() ? " from " : " and ") << input->shape
              << (offends ? ", which was not finite itself," : "");
    }
    if (const Recording* recording = Recording::current();
        recording != nullptr && recording->differentiating != nullptr) {
      context << " in the gradient of " << recording->differentiating->name();
    }
    if (!last_name_.empty()) context << "; the last named value was \"" << last_name_ << '"';
    fail(op.name(), "it gave ", std::isnan(value) ? "NaN" : "an infinity", context.str());
  }

  FiniteCheckOptions options_;
  std::string last_name_;
};

}  // namespace

Tensor named(const Tensor& x, std::string name) { return call(make_op<Name>(std::move(name)), x); }

Tensor on_value(const Tensor& x, Hook hook) {
  if (!hook) fail("on_value", "the hook is empty");
  call_all(make_op<CallHook>(std::move(hook)), std::span(&x, 1));
  return identity(x);
}

Tensor on_gradient(const Tensor& x, Hook hook) {
  if (!hook) fail("on_gradient", "the hook is empty");
  return call(
      make_op<Marker>("on_gradient",
                      [hook = std::move(hook)](const Tensor& gradient) { return on_value(gradient, hook); }),
      x);
}

FiniteCheck::FiniteCheck(const FiniteCheckOptions& options)
    : watcher_(std::make_unique<FiniteWatcher>(options)) {}
FiniteCheck::~FiniteCheck() = default;

}  // namespace xg
