// What every entry of the table must satisfy when it runs eagerly.
#include "checks.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>

#include "source_directory.hpp"
#include "xgrad/check.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"

namespace xg::table {

void for_each_entry(const std::function<void(const Family&, const Entry&)>& check) {
  const char* only = std::getenv("XGRAD_TEST_ONLY");
  for (const Family* family : families()) {
    for (const Entry& entry : family->entries) {
      if (only != nullptr && only != family->name && only != entry.name) continue;
      INFO("entry ", entry.name);
      CHECK_NOTHROW(check(*family, entry));
    }
  }
}

Tensors outputs_of(const Entry& entry, const Tensors& inputs) {
  seed(7);
  return entry.function(inputs);
}

Tensors outputs_and_gradients(const Entry& entry, const Tensors& inputs) {
  const Graph graph;
  Tensors results = outputs_of(entry, inputs);
  const Tensors weights = weights_for(results);
  Tensors reals;
  std::ranges::copy_if(inputs, std::back_inserter(reals),
                       [](const Tensor& x) { return is_differentiable(x.dtype()); });
  if (reals.empty()) return results;
  // Every input takes part, so that one that the op ignores gets zeros rather than an error.
  Tensor total = scalar(0.0);
  for (const Tensor& x : reals) total += 0 * sum(x);
  for (std::size_t k = 0; k < weights.size(); ++k) {
    if (weights[k].defined()) total += sum(results[k] * weights[k]);
  }
  std::ranges::copy(graph.grad(total, reals), std::back_inserter(results));
  return results;
}

namespace {

/// The rest of the line that starts with the entry's name and `rows`.
std::string answer_for(const Family& family, const Entry& entry, Index rows) {
  static std::map<std::string_view, std::map<std::pair<std::string, Index>, std::string>> files;
  auto& answers = files[family.name];
  if (answers.empty()) {
    std::ifstream file(get_source_directory() / "tests/ops/answers" / (std::string(family.name) + ".txt"));
    for (std::pair<std::string, Index> key; file >> key.first >> key.second >> std::ws;)
      std::getline(file, answers[key]);
  }
  const auto found = answers.find({std::string(entry.name), rows});
  if (found == answers.end()) fail(entry.name, "there is no answer for ", rows, " rows; run make_answers.py");
  return found->second;
}

std::string kind_and_shape(const Tensor& x) {
  std::string text = is_differentiable(x.dtype()) ? "f(" : x.dtype() == DType::boolean ? "b(" : "i(";
  for (Index axis = 0; axis < x.rank(); ++axis) text += (axis > 0 ? "," : "") + std::to_string(x.size(axis));
  return text + ')';
}

void check_fingerprints(const Tensors& results, const std::string& answer, double tolerance) {
  constexpr Index sums = 3;
  constexpr Index stream = 200;
  std::istringstream words(answer);
  std::string word;
  for (std::size_t result = 0; result < results.size(); ++result) {
    CAPTURE(result);
    words >> word;
    if (const std::string found = kind_and_shape(results[result]); found != word)
      fail("answers", "result ", result, " is ", found, ", and PyTorch's is ", word);
    const auto elements = results[result].to_vector<double>();
    for (Index k = 0; k < std::min(sums, std::ssize(elements)); ++k) {
      double total = 0;
      double size = 1;
      for (Index i = k; i < std::ssize(elements); i += sums) {
        total += elements[i] * (1 + noise(stream, i));
        size += std::abs(elements[i]);
      }
      words >> word;
      const double expected = std::stod(word);
      const bool agree = std::isfinite(total) ? std::abs(total - expected) <= tolerance * size
                                              : total == expected || (std::isnan(total) && word == "nan");
      CHECK_MESSAGE(agree, "sum ", k, " is ", total, ", and PyTorch's is ", word);
    }
  }
  CHECK_FALSE(static_cast<bool>(words >> word));
}

/// float64 against PyTorch, and float32 against float64.
void check_values(const Family& family, const Entry& entry, Index rows) {
  const std::string answer = entry.traits.random ? "" : answer_for(family, entry, rows);
  Tensors exact;
  try {
    exact = outputs_and_gradients(entry, inputs_of(entry, rows, DType::f64));
  } catch (const Error&) {
    if (answer != "refused") throw;
    return;
  }
  const Tensors single = outputs_and_gradients(entry, inputs_of(entry, rows, DType::f32));
  if (entry.traits.random) return;
  if (answer != "refused") check_fingerprints(exact, answer, 1e-11 * entry.traits.slack);
  check_close(single, exact, (rows > few_rows ? 5e-5 : 4e-6) * entry.traits.slack);
  if (entry.name.starts_with("cast") || entry.inputs.empty()) return;
  for (std::size_t k = 0; k < exact.size(); ++k)
    CHECK(single[k].dtype() == (exact[k].dtype() == DType::f64 ? DType::f32 : exact[k].dtype()));
}

Tensors mapped(Tensors tensors, const std::function<Tensor(const Tensor&)>& f) {
  for (Tensor& x : tensors) x = f(x);
  return tensors;
}

Tensor column_major(const Tensor& x) { return transpose(contiguous(transpose(x))); }

Tensor channels_last(const Tensor& x) {
  return x.rank() < 3 ? x : moveaxis(contiguous(moveaxis(x, 1, -1)), -1, 1);
}

/// Every other element of a larger block, read backwards along the first axis.
Tensor scattered(const Tensor& x) {
  if (x.rank() == 0) return x;
  const auto reversed = [](const Tensor& y) { return slice(y, 0, {}, {}, -1); };
  const Tensor pairs = stack({zeros_like(x), reversed(x)}, -1);
  return reversed(reshape(slice(pairs, -1, 1, 2), x.shape()));
}

Tensor first_row_repeated(const Tensor& x) {
  return x.rank() == 0 ? x : broadcast_to(slice(x, 0, 0, 1), x.shape());
}

}  // namespace

TEST_CASE("values and gradients agree with PyTorch") {
  for_each_entry([](const Family& family, const Entry& entry) { check_values(family, entry, few_rows); });
}

TEST_CASE("empty inputs give what PyTorch gives") {
  for_each_entry([](const Family& family, const Entry& entry) {
    if (has_rows(entry)) check_values(family, entry, 0);
  });
}

TEST_CASE("large inputs on three threads agree with PyTorch") {
  const int before = threads();
  set_threads(3);
  for_each_entry([](const Family& family, const Entry& entry) {
    if (has_rows(entry)) check_values(family, entry, many_rows(entry));
  });
  set_threads(before);
}

TEST_CASE("first and second derivatives agree with differences") {
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    if (std::ranges::count(entry.inputs, Spec::Kind::real, &Spec::kind) == 0) return;
    check_gradients(TensorFunction(entry.function), inputs_of(entry, few_rows, DType::f64),
                    {.tolerance = 1e-6 * entry.traits.slack});
  });
}

TEST_CASE("strided, transposed and broadcast inputs give what packed ones give") {
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    int layout = 0;
    for (const auto rearrange : {column_major, channels_last, scattered, first_row_repeated}) {
      CAPTURE(layout);
      for (const DType dtype : {DType::f32, DType::f64}) {
        const Tensors inputs = mapped(inputs_of(entry, few_rows, dtype), rearrange);
        check_close(outputs_and_gradients(entry, inputs),
                    outputs_and_gradients(entry, mapped(inputs, contiguous)),
                    (dtype == DType::f32 ? 4e-6 : 1e-12) * entry.traits.slack);
      }
      ++layout;
    }
  });
}

TEST_CASE("integers give what whole floats give") {
  for_each_entry([](const Family& /*family*/, const Entry& entry) {
    if (!entry.traits.integers) return;
    const auto whole_as = [&](DType dtype) {
      return mapped(inputs_of(entry, few_rows, DType::f64), [&](const Tensor& x) {
        return x.dtype() == DType::f64 ? cast(cast(3 * x, DType::i64), dtype) : x;
      });
    };
    const Tensors expected = outputs_of(entry, whole_as(DType::f64));
    for (const DType dtype : {DType::i32, DType::i64}) {
      const Tensors actual = outputs_of(entry, whole_as(dtype));
      check_close(actual, expected, is_differentiable(actual[0].dtype()) ? 1e-6 : 0);
    }
  });
}

}  // namespace xg::table
