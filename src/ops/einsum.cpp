// Contractions over labelled axes. Each pair of operands becomes one matmul.
#include <algorithm>
#include <bitset>
#include <limits>

#include "ops/common.hpp"
#include "xgrad/matmul.hpp"

namespace xg {

using namespace ops;

namespace {

/// A letter is its own code. The axes under an ellipsis count up from 0, from the last.
using Labels = Shape;
using LabelSet = std::bitset<128>;

LabelSet set_of(const Labels& labels) {
  LabelSet set;
  for (const Index label : labels) set.set(label);
  return set;
}

/// A tensor whose axes have distinct labels.
struct Term {
  Tensor value;
  Labels labels;

  Index axis_of(Index label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Labels among(const LabelSet& set) const {
    Labels found;
    for (const Index label : labels) {
      if (set[label]) found.push_back(label);
    }
    return found;
  }
  Shape axes_of(const Labels& some) const {
    Shape axes;
    for (const Index label : some) axes.push_back(axis_of(label));
    return axes;
  }
  Shape lengths_of(const Labels& some) const {
    Shape lengths;
    for (const Index label : some) lengths.push_back(value.shape()[axis_of(label)]);
    return lengths;
  }
  Tensor in_order(const Labels& order) const {
    return order == labels ? value : transpose(value, axes_of(order));
  }

  Term summed_to(const LabelSet& kept) const {
    const Labels dropped = among(~kept);
    if (dropped.empty()) return *this;
    return {as_dtype(sum(value, axes_of(dropped)), value.dtype()), among(kept)};
  }
};

/// The product of two terms of one dtype, summed over the labels that are not `kept`.
Term contract(const Term& left, const Term& right, const LabelSet& kept) {
  const Term a = left.summed_to(kept | set_of(right.labels));
  const Term b = right.summed_to(kept | set_of(left.labels));
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  const Labels batch = a.among(shared & kept);
  const Labels inner = a.among(shared & ~kept);
  const Labels rows = a.among(~shared);
  const Labels columns = b.among(~shared);
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    return as_shape(
        term.in_order(batch.joined(down).joined(across)),
        term.lengths_of(batch).joined({term.lengths_of(down).product(), term.lengths_of(across).product()}));
  };
  const Tensor x = matrices(a, rows, inner);
  const Tensor y = matrices(b, inner, columns);
  // Many tiny products are quicker as one broadcast.
  const bool dots = rows.empty() && columns.empty() && is_differentiable(x.dtype());
  const Tensor product = inner.empty() ? x * y : dots ? sum(x * as_shape(y, x.shape()), -1) : matmul(x, y);
  return {as_shape(product, a.lengths_of(batch.joined(rows)).joined(b.lengths_of(columns))),
          batch.joined(rows).joined(columns)};
}

class Equation {
 public:
  Equation(std::string_view text, std::span<const Tensor> operands) : text_(text) {
    const std::size_t arrow = text.find("->");
    std::string_view inputs = text.substr(0, arrow);
    if (const Index count = std::ranges::count(inputs, ',') + 1; count != std::ssize(operands))
      refuse("has subscripts for ", count, " operands, but there are ", operands.size());
    DType dtype = DType::boolean;
    for (const Tensor& operand : operands) dtype = std::max(dtype, common_dtype("einsum", operand));
    if (dtype == DType::boolean) fail("einsum", "it does not take bool; cast to a number type first");

    lengths_.fill(1);
    for (const Tensor& operand : operands) {
      const std::string_view subscripts = inputs.substr(0, inputs.find(','));
      inputs.remove_prefix(std::min(subscripts.size() + 1, inputs.size()));
      const Index unnamed = operand.rank() - parse(subscripts, 0).size();
      const Labels labels = parse(subscripts, unnamed);
      if (labels.size() != operand.rank())
        refuse("has subscripts \"", subscripts, "\" for shape ", operand.shape());
      ellipsis_rank_ = std::max(ellipsis_rank_, unnamed);
      add_term(as_dtype(operand, dtype), labels);
    }
    // An axis of length one that broadcasts has nothing to say.
    for (Term& term : terms_) {
      Labels real;
      for (const Index label : term.labels) {
        if (term.lengths_of({label})[0] == lengths_[label]) real.push_back(label);
      }
      term = {as_shape(term.value, term.lengths_of(real)), real};
    }
    output_ = arrow == std::string_view::npos ? implicit_output() : checked_output(text.substr(arrow + 2));
  }

  Tensor evaluate() {
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = contract(terms_[i], terms_[j], needed_beyond(i, j));
      terms_.erase(terms_.begin() + j);
    }
    return identity(terms_[0].summed_to(set_of(output_)).in_order(output_));
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail("einsum", '"', text_, "\" ", parts...);
  }

  Labels parse(std::string_view subscripts, Index ellipsis_rank) const {
    Labels labels;
    bool has_ellipsis = false;
    for (std::size_t i = 0; i < subscripts.size(); ++i) {
      const char c = subscripts[i];
      if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        labels.push_back(c);
      } else if (subscripts.substr(i).starts_with("...") && !std::exchange(has_ellipsis, true)) {
        for (Index label = ellipsis_rank; label-- > 0;) labels.push_back(label);
        i += 2;
      } else if (c != ' ') {
        refuse("has a stray '", c, "'; subscripts are letters, with at most one \"...\" to an operand");
      }
    }
    return labels;
  }

  void add_term(Tensor value, Labels labels) {
    for (Index axis = 0; axis < labels.size(); ++axis) {
      const Index length = value.shape()[axis];
      Index& known = lengths_[labels[axis]];
      if (known != 1 && length != 1 && known != length) refuse_lengths(labels[axis], known, length);
      if (length != 1) known = length;
      ++uses_[labels[axis]];
    }
    // A repeated label means a diagonal.
    for (Index axis = 0; axis < labels.size(); ++axis) {
      const Index label = labels[axis];
      const Index first = std::ranges::find(labels, label) - labels.begin();
      if (first == axis) continue;
      if (value.size(first) != value.size(axis)) refuse_lengths(label, value.size(first), value.size(axis));
      value = moveaxis(diagonal(value, 0, first, axis), -1, first);
      labels.erase(axis--);
    }
    terms_.push_back({value, labels});
  }

  [[noreturn]] void refuse_lengths(Index label, Index one, Index other) const {
    const std::string name =
        label < max_rank ? "an axis of \"...\"" : std::string(1, static_cast<char>(label));
    refuse("gives ", name, " the lengths ", one, " and ", other);
  }

  Labels implicit_output() const {
    Labels labels = parse("...", ellipsis_rank_);
    for (Index letter = 'A'; letter <= 'z'; ++letter) {
      if (uses_[letter] == 1) labels.push_back(letter);
    }
    return labels;
  }

  Labels checked_output(std::string_view subscripts) const {
    const Labels labels = parse(subscripts, ellipsis_rank_);
    for (const Index label : labels) {
      if (uses_[label] == 0) refuse("has ", static_cast<char>(label), " in its output but in no operand");
      if (std::ranges::count(labels, label) > 1)
        refuse("has ", static_cast<char>(label), " twice in its output");
    }
    return labels;
  }

  LabelSet needed_beyond(Index i, Index j) const {
    LabelSet needed = set_of(output_);
    for (Index k = 0; k < std::ssize(terms_); ++k) {
      if (k != i && k != j) needed |= set_of(terms_[k].labels);
    }
    return needed;
  }

  /// The pair whose contraction shrinks the operands most.
  std::pair<Index, Index> cheapest_pair() const {
    std::pair<Index, Index> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (Index j = 1; j < std::ssize(terms_) && terms_.size() > 2; ++j) {
      for (Index i = 0; i < j; ++i) {
        const LabelSet result = (set_of(terms_[i].labels) | set_of(terms_[j].labels)) & needed_beyond(i, j);
        double growth = 1;
        for (std::size_t label = 0; label < result.size(); ++label)
          growth *= result[label] ? static_cast<double>(lengths_[label]) : 1;
        growth -= static_cast<double>(terms_[i].value.size() + terms_[j].value.size());
        if (growth < std::exchange(least, std::min(least, growth))) best = {i, j};
      }
    }
    return best;
  }

  std::string_view text_;
  kernels::PoolVector<Term> terms_;
  Labels output_;
  Index ellipsis_rank_ = 0;
  std::array<Index, LabelSet().size()> lengths_, uses_{};
};

}  // namespace

Tensor einsum(std::string_view equation, std::span<const Tensor> operands) {
  return Equation(equation, operands).evaluate();
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes) {
  constexpr std::string_view op = "tensordot";
  axes_of(op, a_axes, a);
  axes_of(op, b_axes, b);
  const DType dtype = common_dtype(op, a, b);
  if (dtype == DType::boolean) fail(op, "it does not take bool; cast to a number type first");
  Term left{as_dtype(a, dtype), {}};
  Term right{as_dtype(b, dtype), {}};
  for (Index axis = 0; axis < a.rank(); ++axis) left.labels.push_back(axis);
  for (Index axis = 0; axis < b.rank(); ++axis) right.labels.push_back(max_rank + axis);
  LabelSet kept = LabelSet().set();
  bool fits = a_axes.size() == b_axes.size();
  for (Index k = 0; k < a_axes.size() && fits; ++k) {
    const Index label = right.labels[axis_of(op, b_axes[k], b)] = axis_of(op, a_axes[k], a);
    kept.reset(label);
    fits = a.size(a_axes[k]) == b.size(b_axes[k]);
  }
  if (!fits)
    fail(op, "axes ", a_axes, " of shape ", a.shape(), " and axes ", b_axes, " of shape ", b.shape(),
         " differ in their lengths");
  return contract(left, right, kept).value;
}

Tensor tensordot(const Tensor& a, const Tensor& b, Index count) {
  if (count < 0 || count > std::min(a.rank(), b.rank()))
    fail("tensordot", "shapes ", a.shape(), " and ", b.shape(), " do not have ", count, " axes to sum over");
  Shape a_axes;
  Shape b_axes;
  for (Index k = 0; k < count; ++k) {
    a_axes.push_back(a.rank() - count + k);
    b_axes.push_back(k);
  }
  return tensordot(a, b, a_axes, b_axes);
}

Tensor outer(const Tensor& a, const Tensor& b) { return reshape(a, {a.size(), 1}) * flatten(b); }

}  // namespace xg
