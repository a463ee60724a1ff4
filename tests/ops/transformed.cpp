// What every entry of the table must satisfy under the transforms.
#include <algorithm>
#include <set>

#include "checks.hpp"
#include "graph/call.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/vmap.hpp"

namespace xg::table {
namespace {

bool is_real(const Tensor& x) { return is_differentiable(x.dtype()); }

/// The entry as a function of its floating-point inputs, with only its floating-point outputs.
struct RealPart {
  const Entry& entry;
  Tensors inputs;

  static Tensors of(Tensors tensors) {
    std::erase_if(tensors, std::not_fn(is_real));
    return tensors;
  }
  Tensors operator()(const Tensors& reals) const {
    Tensors all_inputs = inputs;
    auto next = reals.begin();
    for (Tensor& x : all_inputs) x = is_real(x) ? *next++ : x;
    return of(outputs_of(entry, all_inputs));
  }
};

double dot(const Tensors& a, const Tensors& b) {
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += sum(a[i] * b[i]).item<double>();
  return total;
}

/// The outputs, and their gradients, whose rules call ops that no entry names.
Tensors with_gradients(const Entry& entry, const Tensors& inputs) {
  Tensors results = outputs_of(entry, inputs);
  const Tensors weights = weights_for(RealPart::of(results));
  if (weights.empty() || std::ranges::none_of(inputs, is_real)) return results;
  for (const Tensor& gradient : vjp(RealPart{entry, inputs}, RealPart::of(inputs), weights).second)
    results.push_back(gradient);
  return results;
}

struct CallCounter : detail::Watcher {
  void finished(const Op& /*op*/, detail::Arrays /*inputs*/, detail::Arrays /*outputs*/,
                detail::Arrays /*written*/) override {
    ++calls;
  }
  Index calls = 0;
};

/// A batch for each of the inputs whose bit is set in `batched`.
struct Batch {
  Batch(const Entry& given_entry, unsigned batched, Index size) : entry(given_entry) {
    const Tensors shared = inputs_of(entry, few_rows, DType::f64);
    for (Index row = 0; row < size; ++row) rows.push_back(inputs_of(entry, few_rows, DType::f64, 10 * row));
    for (std::size_t i = 0; i < shared.size(); ++i) {
      const bool varies = (batched >> i & 1) != 0;
      Tensors column;
      for (Tensors& row : rows) column.push_back(row[i] = varies ? row[i] : shared[i]);
      inputs.push_back(varies ? stack(column) : shared[i]);
      axes.push_back(varies ? std::optional<Index>(0) : unbatched);
    }
  }

  std::pair<Tensors, Index> results_and_calls() const {
    CallCounter counter;
    return {detail::vmap([&](const Tensors& row) { return with_gradients(entry, row); }, inputs, axes, 0),
            counter.calls};
  }

  const Entry& entry;
  std::vector<Tensors> rows;
  Tensors inputs;
  std::vector<std::optional<Index>> axes;
};

/// Computes each call that offers a cut again, in two uneven pieces, and compares.
class CutChecker : detail::Watcher {
 public:
  Index checked = 0;

 private:
  static Array piece_of(const Array& array, Index axis, Index begin, Index end) {
    if (axis == Cut::whole) return array;
    Shape shape = array.shape;
    shape[axis] = end - begin;
    return {array.as<std::byte>() + (begin * array.strides[axis] * size_of(array.dtype)), array.dtype, shape,
            array.strides};
  }

  static std::vector<Array*> pointers_to(std::vector<Array>& arrays) {
    std::vector<Array*> pointers;
    for (Array& array : arrays) pointers.push_back(&array);
    return pointers;
  }

  void finished(const Op& op, detail::Arrays inputs, detail::Arrays outputs,
                detail::Arrays written) override {
    if (busy_ || !written.empty() || outputs.empty() || detail::node_of(outputs[0]).is_view) return;
    const auto cut = op.cut(ComputeContext(op, inputs, outputs));
    if (!cut) return;
    busy_ = true;
    INFO("cutting ", op.name());
    check(op, *cut, inputs, outputs);
    busy_ = false;
    ++checked;
  }

  static void check(const Op& op, const Cut& cut, detail::Arrays inputs, detail::Arrays outputs) {
    const auto* first = std::ranges::find_if(cut.inputs, [](Index axis) { return axis != Cut::whole; });
    REQUIRE(first != cut.inputs.end());
    const Index length = inputs[first - cut.inputs.begin()]->shape[*first];
    Tensors expected;
    Tensors totals;
    for (const Array* output : outputs) {
      expected.push_back(tensor(*output));
      totals.push_back(zeros_like(expected.back()));
    }
    for (const auto& [begin, end] : {std::pair<Index, Index>(0, 1), {1, length}}) {
      if (end > length || begin == end) continue;
      std::vector<Array> in;
      std::vector<Array> whole;
      std::vector<Array> out;
      Tensors memory;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        in.push_back(piece_of(*inputs[i], cut.inputs[i], begin, end));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        memory.push_back(zeros_like(expected[i]));
        whole.emplace_back(memory[i].array().data, outputs[i]->dtype, outputs[i]->shape, outputs[i]->strides);
        out.push_back(piece_of(whole[i], cut.outputs[i], begin, end));
      }
      const auto in_pointers = pointers_to(in);
      const auto out_pointers = pointers_to(out);
      ComputeContext piece(op, in_pointers, out_pointers, {}, begin);
      op.compute(piece);
      for (std::size_t i = 0; i < outputs.size(); ++i) totals[i] += tensor(whole[i]);
    }
    check_close(totals, expected, outputs[0]->dtype == DType::f32 ? 1e-6 : 1e-12);
  }

  bool busy_ = false;
};

}  // namespace

TEST_CASE("forward mode agrees with reverse mode") {
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    const RealPart f{entry, inputs_of(entry, few_rows, DType::f64)};
    const Tensors reals = RealPart::of(f.inputs);
    const Tensors weights = weights_for(f(reals));
    if (reals.empty() || weights.empty()) return;
    const Tensors directions = weights_for(reals);
    const double forward = dot(jvp(f, reals, directions).second, weights);
    const double reverse = dot(vjp(f, reals, weights).second, directions);
    CHECK(forward == doctest::Approx(reverse).epsilon(1e-11 * entry.traits.slack));
  });
}

TEST_CASE("vmap gives what a loop gives, and does not loop") {
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    const unsigned every = (1U << entry.inputs.size()) - 1;
    for (unsigned batched = 1; batched <= every && !entry.traits.reads_host; ++batched) {
      if (entry.inputs.size() > 4 && batched != every && !std::has_single_bit(batched)) continue;
      CAPTURE(batched);
      const Batch batch(entry, batched, 2);
      const auto [results, calls] = batch.results_and_calls();
      // A loop takes at least one more call for each row. A few more calls can come from other shapes.
      constexpr Index larger = 13;
      CHECK(Batch(entry, batched, larger).results_and_calls().second < calls + larger - 2);
      if (entry.traits.random) continue;
      Tensors looped = with_gradients(entry, batch.rows[0]);
      const Tensors second = with_gradients(entry, batch.rows[1]);
      for (std::size_t k = 0; k < looped.size(); ++k) looped[k] = stack({looped[k], second[k]});
      check_close(results, looped, 1e-12 * entry.traits.slack);
    }
  });
}

TEST_CASE("compiled and traced calls give what eager ones give") {
  const int before = threads();
  set_threads(2);
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    const auto eager = [&](const Tensors& inputs) { return with_gradients(entry, inputs); };
    const auto compiled = compile(eager);
    for (const Index rows : std::set{few_rows, many_rows(entry)}) {
      CAPTURE(rows);
      // The later calls replay the program on other values.
      const Tensors examples = inputs_of(entry, rows, DType::f64);
      const Tensors others = inputs_of(entry, rows, DType::f64, 10);
      const Tensors expected = eager(others);
      const double tolerance = 1e-11 * entry.traits.slack;
      check_close(compiled(examples), eager(examples), tolerance);
      check_close(compiled(others), expected, tolerance);
      if (!entry.traits.reads_host) check_close(trace(eager, examples)(others), expected, tolerance);
    }
  });
  set_threads(before);
}

TEST_CASE("the pieces of a cut call give what the whole call gives") {
  CutChecker checker;
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    Tensors inputs = inputs_of(entry, few_rows, DType::f64);
    outputs_and_gradients(entry, inputs);
    for (Tensor& x : inputs) x = transpose(contiguous(transpose(x)));
    outputs_and_gradients(entry, inputs);
  });
  CHECK(checker.checked > 0);
}

}  // namespace xg::table
