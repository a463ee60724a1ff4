// Branches and loops, which are taken on the host, and the sequences that pass through them.
#include <algorithm>
#include <limits>

#include "io/onnx/import/rule.hpp"

namespace xg::io::onnx {
namespace {

Value fixed(const Tensor& x) {
  Value value(x, x.dtype());
  value.fixed = true;
  return value;
}

/// What a loop's turns give: values that each hands to the next, and then rows that are stacked.
class Turns {
 public:
  Turns(const Call& in, Index first, Index count) : in_(in) {
    if (count < 0 || count > in.output_count()) in.fail("its inputs and outputs do not fit each other");
    for (Index i = 0; i < count; ++i) carried_.push_back(in.value(first + i));
    rows_.resize(in.output_count() - count);
    types_.resize(rows_.size());
  }

  /// Runs the body on the carried values, between others. Returns its first `leading` results.
  Values take(Values before, const Values& after, std::size_t leading) {
    before.append_range(carried_);
    before.append_range(after);
    Values results = in_.run("body", std::move(before));
    if (results.size() != leading + carried_.size() + rows_.size())
      in_.fail("its body has the wrong number of outputs");
    std::copy_n(results.begin() + static_cast<Index>(leading), carried_.size(), carried_.begin());
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Value& row = results[leading + carried_.size() + i];
      rows_[i].push_back(row.tensor);
      types_[i] = row.type;
    }
    results.resize(leading);
    return results;
  }

  Values finish() {
    const Integers axes = in_.list("scan_output_axes");
    const Integers reversed = in_.list("scan_output_directions");
    Values results = carried_;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (rows_[i].empty()) in_.fail("xgrad does not support stacking the results of no turns");
      if (i < reversed.size() && reversed[i] != 0) std::ranges::reverse(rows_[i]);
      results.emplace_back(stack(rows_[i], i < axes.size() ? axes[i] : 0)).type = types_[i];
    }
    return results;
  }

 private:
  const Call& in_;
  Values carried_;
  std::vector<std::vector<Tensor>> rows_;
  std::vector<std::optional<DType>> types_;
};

Values loop(const Call& in) {
  if (!in.has(0) && !in.has(1)) in.fail("it has neither a count nor a condition, so it would never end");
  const Index limit = in.has(0) ? in[0].item<Index>() : std::numeric_limits<Index>::max();
  Turns turns(in, 2, std::max<Index>(in.size() - 2, 0));
  Value goes_on = in.has(1) ? in.value(1) : fixed(scalar(true));
  for (Index turn = 0; turn < limit && (!in.has(1) || goes_on.tensor.item<bool>()); ++turn)
    goes_on = turns.take({fixed(scalar(turn)), goes_on}, {}, 1)[0];
  return turns.finish();
}

Values scan(const Call& in) {
  if (in.opset < 9) in.fail("xgrad does not support its form before opset 9");
  const Index scanned = in.integer("num_scan_inputs");
  if (scanned < 1 || scanned > in.size()) in.fail("it scans ", scanned, " of its ", in.size(), " inputs");
  const Index first = in.size() - scanned;
  Integers axes = in.list("scan_input_axes");
  Integers reversed = in.list("scan_input_directions");
  axes.resize(scanned);
  reversed.resize(scanned);
  const Index length = in[first].size(axes[0]);
  Turns turns(in, 0, first);
  for (Index turn = 0; turn < length; ++turn) {
    Values rows;
    for (Index i = 0; i < scanned; ++i) {
      if (in[first + i].size(axes[i]) != length) in.fail("the inputs that it scans differ in length");
      const Tensor row = moveaxis(in[first + i], axes[i], 0)(reversed[i] != 0 ? length - 1 - turn : turn);
      rows.emplace_back(row).type = in.value(first + i).type;
    }
    turns.take({}, rows, 0);
  }
  return turns.finish();
}

const std::vector<Tensor>& items_of(const Call& in) {
  if (in.value(0).sequence == nullptr) in.fail("its first input is a tensor, not a sequence");
  return *in.value(0).sequence;
}

Values sequence_of(std::vector<Tensor> items, std::optional<DType> type) {
  Values results(1);
  results[0].sequence = std::make_shared<std::vector<Tensor>>(std::move(items));
  results[0].type = type;
  return results;
}

/// The position that input `i` gives, and by default the last of the `places`.
Index place(const Call& in, Index i, Index places) {
  const Index given = in.has(i) ? in[i].item<Index>() : places - 1;
  const Index position = given < 0 ? given + std::ssize(items_of(in)) : given;
  if (position < 0 || position >= places)
    in.fail("position ", given, " is out of range for ", items_of(in).size(), " items");
  return position;
}

Values inserted(const Call& in) {
  std::vector<Tensor> items = items_of(in);
  items.insert(items.begin() + place(in, 2, std::ssize(items) + 1), in[1]);
  return sequence_of(std::move(items), in.value(1).type);
}

Values erased(const Call& in) {
  std::vector<Tensor> items = items_of(in);
  items.erase(items.begin() + place(in, 1, std::ssize(items)));
  return sequence_of(std::move(items), in.value(0).type);
}

Values split_to_sequence(const Call& in) {
  const Index axis = in.axis(in[0].rank(), 0);
  const Index length = in[0].size(axis);
  if (!in.has(1) && !in.flag("keepdims", true)) return sequence_of(unstack(in[0], axis), in.value(0).type);
  Integers sizes = in.has(1) ? in[1].to_vector<Index>() : Integers{1};
  if (!in.has(1) || in[1].rank() == 0) {
    const Index size = sizes[0];
    if (size < 1) in.fail("its parts have length ", size);
    sizes.assign(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
  }
  return sequence_of(parts_of(in[0], axis, sizes), in.value(0).type);
}

Tensor concatenated(const Call& in) {
  return in.flag("new_axis") ? stack(items_of(in), in.integer("axis"))
                             : concatenate(items_of(in), in.integer("axis"));
}

}  // namespace

Rules control_rules() {
  static const Rule rules[]{
      {"If", "h", "else_branch then_branch",
       +[](const Call& in) { return in.run(in[0].item<bool>() ? "then_branch" : "else_branch", {}); }, false},
      {"Loop", "|hh*", "body", loop, false},
      {"Scan", "|*",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       scan, false},
      {"SequenceEmpty", "", "dtype",
       +[](const Call& in) { return sequence_of({}, in.dtype("dtype", DType::f32)); }},
      {"SequenceConstruct", "x*", "",
       +[](const Call& in) { return sequence_of(in.tensors(), in.value(0).type); }},
      {"SequenceLength", "s", "",
       +[](const Call& in) { return Values{{scalar(std::ssize(items_of(in))), DType::i64}}; }},
      {"SequenceAt", "xh", "",
       +[](const Call& in) { return items_of(in)[place(in, 1, std::ssize(items_of(in)))]; }},
      {"SequenceInsert", "xx|h", "", inserted},
      {"SequenceErase", "x|h", "", erased},
      {"SplitToSequence", "x|h", "axis keepdims", split_to_sequence},
      {"ConcatFromSequence", "x", "axis new_axis", concatenated},
  };
  return rules;
}

}  // namespace xg::io::onnx
