#pragma once
#include "compile/recorder.hpp"
#include "xgrad/detail/tree.hpp"

namespace xg::compiler {

/// Records one whole function, and runs none of it. Whatever the function captures is frozen.
class Tracing final : public Recorder {
 public:
  /// Reading a value is an Error of `op` that ends in `advice`. Both outlive this.
  Tracing(std::string_view op, std::string_view advice) : Recorder(true), op_(op), advice_(advice) {}

  /// Calls `f` on placeholders that have these layouts. Later calls on the thread are not recorded.
  Program record(const TensorFunction& f, std::span<const Array> layouts) {
    detail::Leaves arguments;
    for (const Array& layout : layouts) arguments.push_back(segment_->add_argument(layout));
    detail::Leaves results = f(arguments);
    for (Tensor& result : results) result = detail::identity(result);
    set_active(false);
    require_whole();
    return segment_->program(results);
  }

  /// It has the tensors, ops and Variables that the program is bound to.
  const Segment& segment() const { return *segment_; }

  bool hides_outer_rows() const override { return true; }
  void demand(const Node& node) override {
    fail(op_, "the function read the elements of a tensor of shape ", node.shape, ", ", advice_);
  }

 private:
  std::string_view op_, advice_;
};

}  // namespace xg::compiler
