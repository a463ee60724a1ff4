#include "xgrad/linalg.hpp"

#include "kernels/cpu/linalg.hpp"
#include "ops/matmul.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/matmul.hpp"

namespace xg {

using namespace ops;

namespace {

Tensor transposed(const Tensor& a) { return swapaxes(a, -1, -2); }
Tensor identity_like(const Tensor& a) { return eye(a.size(-1), a.dtype()); }

/// Gives `kernels::LuFactors`, which serve a solution and all of its derivatives. The setting names the op.
class Factor : public OpWith<std::string_view, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings; }
  void infer(InferContext& ctx) const override {
    const Shape leading = leading_axes(ctx.input(0).shape);
    const Index size = ctx.input(0).shape.back();
    ctx.add_output(leading.joined({size, kernels::LuFactors::padded(size)}), DType::f64);
    ctx.add_output(leading.joined({1, size}), DType::i64);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::factor(ctx.input_array(0), {ctx.output_array(0), ctx.output_array(1)});
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

using Factors = std::array<Tensor, 2>;

Factors factors_of(std::string_view op, const Tensor& a) { return call_for<2>(make_op<Factor>(op), a); }

/// The inputs after a matrix and its right-hand sides, if there are any.
Factors given_factors(const auto& ctx, bool any) {
  return any ? Factors{ctx.input(2), ctx.input(3)} : Factors{};
}

/// Which part of a square matrix is read. All of it is read through its factors, or those of its transpose.
enum class Part : std::uint8_t { factors, transposed_factors, lower, upper };

struct System {
  std::string_view op;
  Part part;
  bool operator==(const System&) const = default;

  bool factored() const { return part < Part::lower; }
  System transposed() const { return {op, static_cast<Part>(static_cast<int>(part) ^ 1)}; }
  /// For matrices `a` and `b` of one dtype.
  Tensor solve(const Tensor& a, const Tensor& b, const Factors& factors = {}) const;
  /// `b` times the inverse of a triangular `a`.
  Tensor solve_from_right(const Tensor& a, const Tensor& b) const {
    return xg::transposed(transposed().solve(xg::transposed(a), xg::transposed(b)));
  }
};

class Solve : public OpWith<System, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.op; }
  void infer(InferContext& ctx) const override { ctx.add_output(ctx.input(1).shape, ctx.input(1).dtype); }
  void compute(ComputeContext& ctx) const override {
    const Array& b = ctx.input_array(1);
    if (settings.factored()) {
      kernels::solve(name(), {ctx.input_array(2), ctx.input_array(3)},
                     settings.part == Part::transposed_factors, b, ctx.output_array(0));
    } else {
      kernels::solve_triangular(name(), settings.part == Part::upper, ctx.input_array(0), b,
                                ctx.output_array(0));
    }
  }
  void grad(GradientContext& ctx) const override {
    const Tensor by_sides = settings.transposed().solve(transposed(ctx.input(0)), ctx.output_grad(0),
                                                        given_factors(ctx, settings.factored()));
    ctx.set_input_grad(1, by_sides);
    if (!ctx.needs_grad(0)) return;
    const Tensor whole = matmul(-by_sides, transposed(ctx.output(0)));
    ctx.set_input_grad(0, settings.factored()            ? whole
                          : settings.part == Part::lower ? tril(whole)
                                                         : triu(whole));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {settings.solve(ctx.input(0), ctx.input(1), given_factors(ctx, settings.factored()))};
  }
};

Tensor System::solve(const Tensor& a, const Tensor& b, const Factors& factors) const {
  if (a.rank() == 2 && b.rank() > 2) {
    // One system: all right-hand sides go side by side.
    const Tensor sides = moveaxis(b, -2, 0);
    return moveaxis(reshape(solve(a, flatten(sides, 1), factors), sides.shape()), 0, -2);
  }
  const Shape leading = broadcast_shapes(op, leading_axes(a.shape()), leading_axes(b.shape()));
  const auto spread = [&](const Tensor& x) {
    const Shape shape = leading.joined({x.size(-2), x.size(-1)});
    return x.shape() == shape ? x : broadcast_to(x, shape);
  };
  if (!factored()) return call(make_op<Solve>(*this), spread(a), spread(b));
  return call(make_op<Solve>(*this), spread(a), spread(b), spread(factors[0]), spread(factors[1]));
}

class Cholesky : public Op {
 public:
  Cholesky() : Op({.reads = Reads::outputs, .pure = true}) {}
  std::string_view name() const override { return "cholesky"; }
  void compute(ComputeContext& ctx) const override {
    kernels::cholesky(name(), ctx.input_array(0), ctx.output_array(0));
  }
  /// After Murray, "Differentiation of the Cholesky decomposition" (2016).
  void grad(GradientContext& ctx) const override {
    const System lower{name(), Part::lower};
    const Tensor l = ctx.output(0);
    const Tensor inner = tril(matmul(transposed(l), ctx.output_grad(0))) * (0.5 - (0.25 * identity_like(l)));
    const Tensor half = lower.solve_from_right(l, lower.transposed().solve(transposed(l), inner));
    ctx.set_input_grad(0, half + transposed(half));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

/// Takes a matrix and its factors.
class LogDeterminant : public Op {
 public:
  LogDeterminant() : Op({.reads = Reads::inputs, .pure = true}) {}
  std::string_view name() const override { return "slogdet"; }
  void infer(InferContext& ctx) const override {
    for (int output = 0; output < 2; ++output)
      ctx.add_output(leading_axes(ctx.input(0).shape), ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::log_determinant({ctx.input_array(1), ctx.input_array(2)}, ctx.output_array(0),
                             ctx.output_array(1));
  }
  void grad(GradientContext& ctx) const override {
    if (!ctx.has_output_grad(1)) {
      ctx.set_zero_grad(0);
      return;
    }
    const Tensor& a = ctx.input(0);
    const Tensor g = reshape(ctx.output_grad(1), leading_axes(a.shape()).joined({1, 1}));
    ctx.set_input_grad(0, g * System{name(), Part::transposed_factors}.solve(transposed(a), identity_like(a),
                                                                             {ctx.input(1), ctx.input(2)}));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

constexpr System least_squares_triangle{"lstsq", Part::upper};

class ThinQr : public Op {
 public:
  ThinQr() : Op({.reads = Reads::outputs, .pure = true}) {}
  std::string_view name() const override { return "lstsq"; }
  void infer(InferContext& ctx) const override {
    const Array& a = ctx.input(0);
    ctx.add_output(a.shape, a.dtype);
    ctx.add_output(leading_axes(a.shape).joined({a.shape.back(), a.shape.back()}), a.dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::thin_qr(name(), ctx.input_array(0), ctx.output_array(0), ctx.output_array(1));
  }
  /// After Seeger and others, "Auto-differentiating linear algebra" (2017).
  void grad(GradientContext& ctx) const override {
    const Tensor q = ctx.output(0);
    const Tensor r = ctx.output(1);
    const Tensor& by_q = ctx.output_grad(0);
    const Tensor inner = matmul(r, transposed(ctx.output_grad(1))) - matmul(transposed(by_q), q);
    const Tensor total = by_q + matmul(q, tril(inner) + transposed(tril(inner, -1)));
    ctx.set_input_grad(0, transposed(least_squares_triangle.solve(r, transposed(total))));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

void require_square(std::string_view op, const Tensor& a) {
  if (a.rank() < 2 || a.size(-1) != a.size(-2))
    fail(op, "shape ", a.shape(), " is not a square matrix, or a stack of them");
}

/// Calls `solver` on float matrices of one dtype, with a vector `b` as a column.
template <class Solver>
Tensor on_matrices(std::string_view op, const Tensor& a, const Tensor& b, const Solver& solver) {
  if (a.rank() < 2 || b.rank() == 0 || b.size(b.rank() == 1 ? 0 : -2) != a.size(-2))
    fail(op, "shapes ", a.shape(), " and ", b.shape(),
         " do not fit; they must be (..., m, n), and (m) or (..., m, k)");
  const DType dtype = floating(common_dtype(op, a, b));
  const Tensor sides = as_dtype(b.rank() == 1 ? expand_dims(b, 1) : b, dtype);
  broadcast_shapes(op, leading_axes(a.shape()), leading_axes(sides.shape()));
  const Tensor x = solver(as_dtype(a, dtype), sides);
  return b.rank() == 1 ? squeeze(x, -1) : x;
}

Tensor solve_square(const System& system, const Tensor& a, const Tensor& b) {
  require_square(system.op, a);
  return on_matrices(system.op, a, b, [&](const Tensor& left, const Tensor& right) {
    return system.solve(left, right, system.factored() ? factors_of(system.op, left) : Factors{});
  });
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) { return solve_square({"solve", Part::factors}, a, b); }

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangleOptions& options) {
  return solve_square({"solve_triangular", options.upper ? Part::upper : Part::lower}, a, b);
}

Tensor lstsq(const Tensor& a, const Tensor& b) {
  return on_matrices("lstsq", a, b, [](const Tensor& left, const Tensor& right) {
    const bool tall = left.size(-2) >= left.size(-1);
    const auto [q, r] = call_for<2>(the_op<ThinQr>(), tall ? left : transposed(left));
    if (tall) return least_squares_triangle.solve(r, matmul(transposed(q), right));
    return matmul(q, least_squares_triangle.transposed().solve(transposed(r), right));
  });
}

Tensor inv(const Tensor& a) {
  require_square("inv", a);
  return solve_square({"inv", Part::factors}, a, identity_like(a));
}

Tensor cholesky(const Tensor& a, const TriangleOptions& options) {
  require_square("cholesky", a);
  const Tensor lower = call(the_op<Cholesky>(), as_float("cholesky", a));
  return options.upper ? transposed(lower) : lower;
}

Slogdet slogdet(const Tensor& a) {
  require_square("slogdet", a);
  const Tensor matrix = as_float("slogdet", a);
  const auto [triangles, pivots] = factors_of("slogdet", matrix);
  auto [sign, logabsdet] = call_for<2>(the_op<LogDeterminant>(), matrix, triangles, pivots);
  return {std::move(sign), std::move(logabsdet)};
}

}  // namespace xg
