#pragma once
#include "compile/segment.hpp"
#include "graph/deferral.hpp"

namespace xg::compiler {

/// Makes every call wait in a Segment. `compile` and `trace` differ in what they do with it.
class Recorder : public detail::Deferral {
 public:
  void defer(Tensor head, Index output_count, Segment::Written written) override {
    change([&] { segment_->add_call(std::move(head), output_count, written); });
  }
  void defer_write(OpHandle op, detail::Arrays inputs, Segment::Written written) override {
    change([&] { segment_->add_write(std::move(op), inputs, written); });
  }
  Tensor read(const Variable& variable) override {
    return change([&] { return segment_->read(variable); });
  }

 protected:
  explicit Recorder(bool inputs_are_frozen) : segment_(std::in_place, level(), inputs_are_frozen) {}
  ~Recorder() = default;

  /// A change that throws, as when memory runs out, may leave the segment half made. So nothing is added
  /// to it or run after that: each attempt throws the same again.
  template <class Change>
  auto change(const Change& make) -> decltype(make()) {
    require_whole();
    try {
      return make();
    } catch (...) {
      damage_ = std::current_exception();
      throw;
    }
  }
  void require_whole() const {
    if (damage_) [[unlikely]]
      std::rethrow_exception(damage_);
  }

  std::optional<Segment> segment_;

 private:
  bool claims(detail::Arrays /*operands*/) const override { return true; }

  std::exception_ptr damage_;
};

}  // namespace xg::compiler
