// Times every op family beside libtorch, in one process and on the same memory, after checking that the two
// give the same results.
#include <ATen/Functions.h>
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/autograd.h>

#include <cxxopts.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <thread>

#include "../timing.hpp"
#include "case.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/runtime.hpp"

// OpenMP's workers spin for this many milliseconds after a job. By default they would do so all through
// xgrad's turn.
extern "C" void kmp_set_blocktime(int milliseconds);

namespace bench {
namespace {

using Ours = std::vector<xg::Tensor>;
using Theirs = std::vector<at::Tensor>;

/// Random numbers take longer than most ops, so operand `slot` of every case is cut from one supply.
at::Tensor supply(const Input& input, at::ScalarType dtype, std::size_t slot) {
  static std::map<std::tuple<bool, at::ScalarType, std::size_t>, at::Tensor> supplies;
  const bool normal = input.values == Values::normal || input.values == Values::definite;
  at::Tensor& numbers = supplies[{normal, dtype, slot}];
  const Index count = input.shape.product();
  if (!numbers.defined() || numbers.numel() < count) {
    numbers = at::empty(count, dtype);
    numbers = normal ? numbers.normal_() : numbers.uniform_(0.01, 0.99);
  }
  return numbers.slice(0, 0, count);
}

at::Tensor make(const Input& input, at::ScalarType dtype, std::size_t slot) {
  const Shape& shape = input.shape;
  at::Tensor x = supply(input, input.values == Values::index ? at::kFloat : dtype, slot)
                     .view(at::IntArrayRef(shape.begin(), shape.end()));
  if (input.values == Values::distinct) x = at::special_ndtri((x.argsort().to(dtype) + 0.5) / x.numel());
  if (input.values == Values::mask) return x < 0.5;
  if (input.values == Values::index) return (x * input.limit).to(at::kLong);
  if (input.values == Values::definite) x = (x + x.mT()) / shape.back() + 4 * at::eye(shape.back(), dtype);
  if (input.layout == Layout::transposed) return x.mT();
  return input.layout == Layout::packed ? x : x.movedim(1, -1).contiguous().movedim(-1, 1);
}

xg::DType dtype_of(at::ScalarType type) {
  using enum xg::DType;
  static const std::map<at::ScalarType, xg::DType> dtypes = {{at::kFloat, f32},     {at::kDouble, f64},
                                                             {at::kLong, i64},      {at::kHalf, f16},
                                                             {at::kBFloat16, bf16}, {at::kBool, boolean}};
  return dtypes.at(type);
}

xg::Tensor borrowed(const at::Tensor& x) {
  return xg::borrow(xg::Array(x.data_ptr(), dtype_of(x.scalar_type()), x.sizes(), x.strides()),
                    std::make_shared<at::Tensor>(x));
}

double element(const xg::Array& x, Index position) {
  Index offset = 0;
  for (Index axis = x.rank() - 1; axis >= 0; position /= x.shape[axis--])
    offset += position % x.shape[axis] * x.strides[axis];
  return xg::tensor(xg::Array(x.as<char>() + (offset * size_of(x.dtype)), x.dtype, {})).item<double>();
}

/// Compares up to a thousand elements, taken at random.
void require_same(const std::string& name, const xg::Tensor& ours, const xg::Tensor& theirs, bool random) {
  if (ours.shape() != theirs.shape() || ours.dtype() != theirs.dtype())
    xg::fail(name, "xgrad gives ", ours.dtype(), ours.shape(), " and libtorch ", theirs.dtype(),
             theirs.shape());
  if (random) return;
  std::mt19937_64 positions;
  double error = 0, size = 0;
  for (Index i = 0; i < std::min<Index>(ours.size(), 1000); ++i) {
    const Index position = ours.size() <= 1000 ? i : static_cast<Index>(positions() % ours.size());
    const double expected = element(theirs.array(), position);
    error += std::abs(element(ours.array(), position) - expected);
    size += std::abs(expected);
  }
  if (!(error <= size * (ours.dtype() == xg::DType::f64 ? 1e-9 : 1e-3)))
    xg::fail(name, "xgrad's result differs from libtorch's by ", error / size, " of its size");
}

/// The best of a few rounds of at least a millisecond.
template <class Step>
double microseconds(const Step& step) {
  std::this_thread::sleep_for(std::chrono::microseconds(1500));  // For the other side's workers to rest.
  double best = seconds_per_call(step);
  for (int round = 0; round < (best < 0.003 ? 5 : best < 0.05 ? 2 : 1); ++round)
    best = std::min(best, seconds_per_call(step, static_cast<int>(0.001 / best) + 1));
  return best * 1e6;
}

/// libtorch gets its best thread count.
template <class Step>
double peer_microseconds(const Step& step) {
  const double together = microseconds(step);
  if (together > 1000) return together;
  at::set_num_threads(1);
  const double alone = microseconds(step);
  at::set_num_threads(xg::threads());
  return std::min(together, alone);
}

struct Row {
  double ours = INFINITY, theirs = INFINITY;
  double ratio() const { return theirs / ours; }
};
using Rows = std::map<std::string, Row>;

struct Session {
  std::regex filter;
  Rows earlier;  ///< If there are any, only these rows are timed.
  bool reuse = false;
  Rows rows{};

  bool wants(const std::string& name) const {
    return std::regex_search(name, filter) && (earlier.empty() || earlier.contains(name));
  }

  void time(const std::string& name, bool random, const std::function<Ours()>& ours,
            const std::function<Theirs()>& theirs) {
    if (!reuse && !rows.contains(name)) {
      const Ours got = ours();
      const Theirs expected = theirs();
      for (std::size_t i = 0; i < got.size(); ++i)
        require_same(name, got[i], borrowed(expected.at(i)), random);
    }
    Row& row = rows[name];
    row.ours = std::min(row.ours, microseconds(ours));
    row.theirs = std::min(row.theirs, reuse ? earlier.at(name).theirs : peer_microseconds(theirs));
  }

  void run(const Case& c) {
    const std::string name =
        c.op.name + ", " + c.variant + ", " + (std::ostringstream() << dtype_of(c.dtype)).str();
    const std::string with_gradient = name + ", gradient";
    if (!wants(name) && !wants(with_gradient)) return;
    Theirs theirs;
    Ours ours;
    std::vector<std::size_t> variables;
    for (const Input& input : c.inputs) {
      if (input.values != Values::target && input.values != Values::mask && input.values != Values::index)
        variables.push_back(theirs.size());
      theirs.push_back(make(input, c.dtype, theirs.size()));
      ours.push_back(borrowed(theirs.back()));
    }
    if (wants(name))
      time(
          name, c.op.random, [&] { return Ours{c.op.ours(ours)}; },
          [&] { return Theirs{c.op.theirs(theirs)}; });
    if (!wants(with_gradient) || variables.empty()) return;

    const xg::Tensor result = c.op.ours(ours);
    if (!is_differentiable(result.dtype())) return;
    const bool image = c.inputs[0].layout == Layout::channels_last;
    const at::Tensor upstream =
        make({result.shape(), Values::normal, image ? Layout::channels_last : Layout::packed}, c.dtype, 9);
    const xg::Tensor our_upstream = borrowed(upstream);
    Ours our_variables;
    Theirs their_variables;
    for (const std::size_t i : variables) {
      our_variables.push_back(ours[i]);
      their_variables.push_back(theirs[i] = theirs[i].detach().requires_grad_());
    }
    const auto f = [&](const Ours& at) {
      Ours x = ours;
      for (std::size_t i = 0; i < at.size(); ++i) x[variables[i]] = at[i];
      return c.op.ours(x);
    };
    time(
        with_gradient, c.op.random, [&] { return xg::vjp(f, our_variables, our_upstream).second; },
        [&] { return torch::autograd::grad({c.op.theirs(theirs)}, their_variables, {upstream}); });
  }
};

/// The rows of an earlier output whose ratios are below `limit`.
Rows read_rows(const std::string& path, double limit) {
  Rows rows;
  std::ifstream file(path);
  file.ignore(1000, '\n');
  double ratio = 0;
  Row row;
  for (std::string name; std::getline(file >> ratio >> row.ours >> row.theirs >> std::ws, name);) {
    if (ratio < limit) rows[name] = row;
  }
  if (rows.empty()) xg::fail("op-bench", path, " has no row to time again");
  return rows;
}

/// Prints the worst first, and returns the worst ratio and the geometric mean.
std::pair<double, double> print(const Rows& rows) {
  if (rows.empty()) xg::fail("op-bench", "no row matches");
  std::vector<std::pair<std::string, Row>> sorted(rows.begin(), rows.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) { return entry.second.ratio(); });
  std::cout << "   ratio    xgrad us libtorch us\n" << std::fixed << std::setprecision(2);
  double logarithms = 0;
  for (const auto& [name, row] : sorted) {
    std::cout << std::setw(8) << row.ratio() << std::setw(12) << row.ours << std::setw(12) << row.theirs
              << "  " << name << '\n';
    logarithms += std::log(row.ratio());
  }
  const double mean = std::exp(logarithms / static_cast<double>(rows.size()));
  std::cout << "The geometric mean of " << rows.size() << " rows is " << mean << ".\n";
  return {sorted[0].second.ratio(), mean};
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  cxxopts::Options options("op-bench", "Times ops beside libtorch. A gradient row is forward and backward.");
  options.positional_help("[REGEX]");
  auto add = options.add_options();
  add("filter", "", cxxopts::value<std::string>()->default_value(""));
  add("again", "Time only the rows of an earlier output", cxxopts::value<std::string>(), "FILE");
  add("below", "With --again: only those under this ratio", cxxopts::value<double>()->default_value("1e9"),
      "X");
  add("reuse", "With --again: keep libtorch's times, and check no results");
  add("passes", "Go through the rows this often, and keep each side's best time",
      cxxopts::value<int>()->default_value("1"), "N");
  add("each", "Fail if a ratio is under this", cxxopts::value<double>()->default_value("0"), "X");
  add("mean", "Fail if the geometric mean is under this", cxxopts::value<double>()->default_value("0"), "X");
  add("help", "Print this help");
  options.parse_positional("filter");
  const cxxopts::ParseResult flags = options.parse(argc, argv);
  if (flags.count("help") != 0) {
    std::cout << options.help();
    return 0;
  }
  bench::Session session{std::regex(flags["filter"].as<std::string>()), {}, flags["reuse"].as<bool>()};
  if (flags.count("again") != 0 || session.reuse)
    session.earlier = bench::read_rows(flags["again"].as<std::string>(), flags["below"].as<double>());
  at::set_num_threads(xg::threads());
  kmp_set_blocktime(1);
  for (int pass = 0; pass < flags["passes"].as<int>(); ++pass) {
    for (const bench::Case& c : bench::all_cases()) session.run(c);
  }
  const auto [worst, mean] = bench::print(session.rows);
  return worst >= flags["each"].as<double>() && mean >= flags["mean"].as<double>() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
