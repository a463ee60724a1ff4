// NumPy's indexing in two steps: integers and ranges cut a view out of the tensor, and then the index
// tensors, merged into one, pick along one axis of that view.
#include <algorithm>

#include "ops/gather.hpp"
#include "ops/slicing.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"

namespace xg {

using namespace ops;

namespace {

constexpr std::string_view op = "index";

/// How many axes of the tensor a subscript uses up.
Index axes_used(const Subscript& subscript) {
  if (const auto* tensor = std::get_if<Tensor>(&subscript))
    return tensor->dtype() == DType::boolean ? tensor->rank() : 1;
  return std::holds_alternative<Index>(subscript) || std::holds_alternative<Range>(subscript) ? 1 : 0;
}

class Selection {
 public:
  Selection(const Tensor& x, std::span<const Subscript> subscripts) : x_(x) {
    Index unused = x.rank();
    Index ellipses = 0;
    for (const Subscript& subscript : subscripts) {
      unused -= axes_used(subscript);
      ellipses += std::holds_alternative<Ellipsis>(subscript) ? 1 : 0;
    }
    if (unused < 0)
      fail(op, "subscripts for ", x.rank() - unused, " axes are too many for shape ", x.shape());
    if (ellipses > 1) fail(op, "there may be only one ellipsis, not ", ellipses);

    bool in_run = false;
    for (const Subscript& subscript : subscripts) {
      // As in NumPy, integers count as index tensors when it comes to placing the picked axes.
      const bool picks =
          std::holds_alternative<Index>(subscript) || std::holds_alternative<Tensor>(subscript);
      if (picks && !in_run) place_ = ++runs_ == 1 ? view_.size() : 0;
      in_run = picks;
      if (const auto* position = std::get_if<Index>(&subscript)) {
        cut({kernels::checked_position({op, 0}, *position, next_length()), 1, 1});
      } else if (const auto* part = std::get_if<Range>(&subscript)) {
        keep(resolve_slice(op, next_length(), part->start, part->stop, part->step));
      } else if (const auto* tensor = std::get_if<Tensor>(&subscript)) {
        add_tensor(*tensor);
      } else if (std::holds_alternative<NewAxis>(subscript)) {
        view_.push_back(1);
      } else {
        for (; unused > 0; --unused) keep_whole();
      }
    }
    for (; unused > 0; --unused) keep_whole();
  }

  Tensor read() const {
    if (indices_.empty()) return as_shape(extract(x_, part_, region_, overshoot_), view_);
    return gather_slices({op, place_}, table(), merged_indices());
  }

  Tensor write(std::string_view name, Combine combine, const Operand& given) const {
    if (indices_.empty()) {
      const Tensor values = as_shape(values_for(name, x_, given, view_), part_);
      if (combine == Combine::add)
        return paste(x_, extract(x_, part_, region_, overshoot_) + values, region_);
      if (overshoot_ > 0) extract(x_, part_, region_, overshoot_);  // Only an export takes note of it.
      return paste(x_, values, region_);
    }
    const Tensor before = table();
    const Tensor indices = merged_indices();
    const Shape picked = before.shape()
                             .sub(0, place_)
                             .joined(indices.shape())
                             .joined(before.shape().sub(place_ + 1, before.rank()));
    const Tensor after =
        scatter_slices({name, place_}, combine, before, indices, values_for(name, x_, given, picked));

    const Shape order = table_order();
    Shape moved = order;
    Shape inverse = order;
    for (Index i = 0; i < order.size(); ++i) {
      moved[i] = view_[order[i]];
      inverse[order[i]] = i;
    }
    const Tensor part = as_shape(transpose(as_shape(after, moved), inverse), part_);
    return is_whole() ? part : paste(x_, part, region_);
  }

 private:
  Index next_length() const { return x_.shape()[part_.size()]; }
  bool is_whole() const { return overshoot_ == 0 && part_ == x_.shape() && region_ == whole(x_.rank()); }

  void cut(const Stretch& stretch) {
    part_.push_back(stretch.count);
    region_.start.push_back(stretch.start);
    region_.step.push_back(stretch.step);
    overshoot_ = std::max(overshoot_, stretch.overshoot);
  }
  void keep(const Stretch& stretch) {
    cut(stretch);
    view_.push_back(stretch.count);
  }
  void keep_whole() { keep({0, 1, next_length()}); }

  void add_tensor(const Tensor& tensor) {
    if (tensor.dtype() != DType::boolean) {
      indices_.push_back(as_indices(op, "indices", tensor));
      picked_axes_.push_back(view_.size());
      keep_whole();
      return;
    }
    const Shape covered = x_.shape().sub(part_.size(), part_.size() + tensor.rank());
    if (tensor.rank() == 0) fail(op, "a mask needs at least one axis; use where");
    if (tensor.shape() != covered)
      fail(op, "a mask of shape ", tensor.shape(), " does not match axes ", covered, " of shape ",
           x_.shape());
    indices_.push_back(nonzero(flatten(tensor))[0]);
    picked_axes_.push_back(view_.size());
    view_.push_back(tensor.size());
    for (const Index length : covered) cut({0, 1, length});
  }

  /// The view's axes, with the picked ones side by side at their place.
  Shape table_order() const {
    Shape others;
    for (Index axis = 0; axis < view_.size(); ++axis) {
      if (!std::ranges::contains(picked_axes_, axis)) others.push_back(axis);
    }
    return others.sub(0, place_).joined(picked_axes_).joined(others.sub(place_, others.size()));
  }

  /// The view with the picked axes as one.
  Tensor table() const {
    Tensor view = as_shape(is_whole() ? x_ : extract(x_, part_, region_, overshoot_), view_);
    if (runs_ > 1) view = transpose(view, table_order());
    return indices_.size() == 1 ? view : flatten(view, place_, place_ + picked_axes_.size() - 1);
  }

  Tensor merged_indices() const {
    if (indices_.size() == 1) return indices_[0];
    Tensor merged = scalar(Index{0});
    for (Index k = 0; k < picked_axes_.size(); ++k) {
      broadcast_shapes(op, merged.shape(), indices_[k].shape());
      // Looking each index up among the positions checks it, and resolves a negative one.
      const Index length = view_[picked_axes_[k]];
      merged = (merged * length) + gather_slices({op, 0}, arange(length), indices_[k]);
    }
    return merged;
  }

  const Tensor& x_;
  Region region_;
  Index overshoot_ = 0;
  Shape part_;  // The region's shape.
  Shape view_;  // The same, less the axes of integers and with the new axes.
  detail::Tensors indices_;
  Shape picked_axes_;  // Of the view.
  Index place_ = 0;    // Where the axes of the indices go in the result.
  Index runs_ = 0;
};

}  // namespace

Tensor index(const Tensor& x, std::span<const Subscript> subscripts) {
  return Selection(x, subscripts).read();
}

Tensor At::set(const Operand& values) const {
  return Selection(x_, subscripts_).write("at.set", Combine::replace, values);
}

Tensor At::add(const Operand& values) const {
  return Selection(x_, subscripts_).write("at.add", Combine::add, values);
}

}  // namespace xg
