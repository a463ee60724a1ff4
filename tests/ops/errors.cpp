// Bad input gives an Error that names the op and the cause.
#include "compare.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

struct Refusal {
  const char* op;
  const char* cause;
  void (*call)(const Tensor& x);
};

/// `x` is a float32 tensor of shape (2, 3).
#define CALL(...) []([[maybe_unused]] const Tensor& x) { static_cast<void>(__VA_ARGS__); }

constexpr Index huge = Index{1} << 62;
Tensor square_of(std::initializer_list<double> elements) { return reshape(tensor(elements), {2, 2}); }

// clang-format off
const Refusal refusals[] = {
    {"add", "(2, 3) and (2) do not broadcast", CALL(x + ones({2}))},
    {"add", "float16 is for storage only", CALL(x + cast(x, DType::f16))},
    {"add", "300 does not fit in uint8", CALL(cast(x, DType::u8) + 300)},
    {"subtract", "does not take bool", CALL((x > 0) - (x > 0))},
    {"where", "float32, not bool", CALL(where(x, x, x))},
    {"logical_or", "(2, 3) and (2)", CALL(logical_or(x, ones({2})))},
    {"pow", "int32 to the power -1", CALL(pow(tensor({2}), -1))},
    {"polygamma", "order is -1", CALL(polygamma(-1, x))},
    {"softplus", "beta is 0", CALL(softplus(x, {.beta = 0}))},
    {"prelu", "weight (2) does not fit input (2, 3)", CALL(prelu(x, ones({2})))},
    {"glu", "odd length", CALL(glu(x))},

    {"zeros", "(2, -1) has a negative size", CALL(zeros({2, -1}))},
    {"ones", "overflows", CALL(ones({huge, 4}))},
    {"full", "(2, 3) does not broadcast to", CALL(full({3, 2}, x))},
    {"arange", "steps of 0", CALL(arange(0, 1, 0))},
    {"arange", "no end", CALL(arange(0, inf))},
    {"arange", "does not fit in uint8", CALL(arange(0, 300, 1, DType::u8))},
    {"linspace", "negative", CALL(linspace(0, 1, -1))},
    {"eye", "overflows", CALL(eye(huge))},

    {"sum", "axis 2 is out of range for shape (2, 3)", CALL(sum(x, 2))},
    {"mean", "axis 1 of shape (2, 3) twice", CALL(mean(x, {1, -1}))},
    {"argmin", "no elements", CALL(argmin(zeros({0})))},
    {"var", "axis -3", CALL(var(x, -3))},
    {"norm", "NaN", CALL(norm(x, {}, {nan}))},
    {"norm", "no elements", CALL(norm(zeros({0}), {}, {-inf}))},
    {"cumsum", "axis 2", CALL(cumsum(x, 2))},
    {"sort", "no axes", CALL(sort(scalar(1.0)))},
    {"topk", "k is 4", CALL(topk(x, 4))},

    {"reshape", "6 elements, which do not fill shape (4, -1)", CALL(reshape(x, {4, -1}))},
    {"reshape", "more than one -1", CALL(reshape(x, {-1, -1}))},
    {"reshape", "overflows", CALL(reshape(x, {huge, 4, 6}))},
    {"shape", "at most 32 axes", CALL(expand_dims(zeros(Shape::filled(32, 1)), 0))},
    {"transpose", "twice", CALL(transpose(x, {0, 0}))},
    {"broadcast_to", "(2, 3) does not broadcast to (3)", CALL(broadcast_to(x, {3}))},
    {"broadcast_to", "overflows", CALL(broadcast_to(x, {huge, 2, 3}))},
    {"slice", "step is 0", CALL(slice(x, 0, 0, 1, 0))},
    {"squeeze", "has length 2", CALL(squeeze(x, 0))},
    {"split", "does not divide into 2", CALL(split(x, 2, 1))},
    {"concatenate", "(2, 3) and (3, 2) may differ only along axis 0", CALL(concatenate({x, transpose(x)}))},
    {"stack", "at least one", CALL(stack({}))},
    {"tile", "overflows", CALL(tile(x, {huge}))},
    {"repeat", "-1 is negative", CALL(repeat(x, -1))},
    {"repeat", "2 counts do not fit axis 1", CALL(repeat(x, std::vector<Index>{1, 1}, 1))},
    {"pad", "3 widths do not fit", CALL(pad(x, {{1, 1}, {1, 1}, {1, 1}}))},
    {"pad", "negative", CALL(pad(x, {{-1, 1}}))},
    {"pad", "overflows", CALL(pad(x, {{huge, huge}}))},
    {"pad", "is empty", CALL(pad(zeros({0}), {{1, 1}}, {PadMode::edge}))},
    {"diagonal", "twice", CALL(diagonal(x, 0, 1, -1))},
    {"tril", "(3) is not a matrix", CALL(tril(x(0)))},

    {"index", "index 2 is out of range for an axis of length 2", CALL(x(2))},
    {"index", "index -4 is out of range for an axis of length 3", CALL(x(all, tensor({-4})))},
    {"index", "index 3 is out of range for an axis of length 3", CALL(x(tensor({0}), tensor({3})))},
    {"index", "3 axes are too many", CALL(x(0, 0, 0))},
    {"index", "only one ellipsis", CALL(x(ellipsis, ellipsis))},
    {"index", "must be integers, not float32", CALL(x(x))},
    {"index", "mask of shape (3) does not match", CALL(x(x(0) > 0))},
    {"index", "(2) and (3) do not broadcast", CALL(x(tensor({0, 1}), tensor({0, 1, 2})))},
    {"at.set", "(2) do not broadcast to the chosen shape (3)", CALL(x.at(0).set(ones({2})))},
    {"at.set", "cut short", CALL(arange(3).at(0).set(0.5))},
    {"at.add", "index 5", CALL(x.at(tensor({5})).add(1))},
    {"take", "index 6 is out of range", CALL(take(x, tensor({6})))},
    {"take", "index -9223372036854775808", CALL(take(x, scalar(INT64_MIN), 0))},
    {"take", "the axis is empty", CALL(take(zeros({0, 40}), tensor({0}), 0))},
    {"take_along_axis", "(1) do not fit shape (2, 3)", CALL(take_along_axis(x, tensor({0})))},
    {"scatter_add", "index 3", CALL(scatter_add(x, 1, full({2, 1}, 3, DType::i64), 1))},
    {"scatter_add", "index 7", CALL(scatter_add(zeros({7, 64}), 0, full({9000, 1}, 7, DType::i64), ones({9000, 64})))},
    {"one_hot", "label 3 is not among the 3 classes", CALL(one_hot(tensor({3}), 3))},
    {"one_hot", "label -1 is not among the 3 classes", CALL(one_hot(tensor({-1}), 3))},

    {"matmul", "3 columns and the right has 2 rows", CALL(matmul(x, x))},
    {"matmul", "(2) and (3) do not broadcast", CALL(matmul(ones({2, 1, 1}), ones({3, 1, 1})))},
    {"linear", "bias (3) does not fit", CALL(linear(x, x, ones({3})))},
    {"tensordot", "differ in their lengths", CALL(tensordot(x, x, 1))},
    {"tensordot", "do not have 3 axes", CALL(tensordot(x, x, 3))},
    {"einsum", "subscripts for 2 operands, but there are 1", CALL(einsum("ij,jk", {x}))},
    {"einsum", "\"ijk\" for shape (2, 3)", CALL(einsum("ijk", {x}))},
    {"einsum", "\"ij...k\" for shape (2, 3)", CALL(einsum("ij...k", {x}))},
    {"einsum", "stray '1'", CALL(einsum("i1", {x}))},
    {"einsum", "stray '.'", CALL(einsum("i..", {x}))},
    {"einsum", "stray '-'", CALL(einsum("ij->i->j", {x}))},
    {"einsum", "gives j the lengths 3 and 2", CALL(einsum("ij,jk", {x, x}))},
    {"einsum", "gives i the lengths 2 and 3", CALL(einsum("ii", {x}))},
    {"einsum", "k in its output but in no operand", CALL(einsum("ij->k", {x}))},
    {"einsum", "i twice in its output", CALL(einsum("ij->ii", {x}))},
    {"solve", "(2, 3) is not a square matrix", CALL(solve(x, x))},
    {"solve", "(3, 3) and (2, 3) do not fit", CALL(solve(eye(3), x))},
    {"solve", "singular", CALL(solve(square_of({1, 2, 2, 4}), x))},
    {"inv", "matrix 1 of shape (2, 2, 2) is singular", CALL(inv(stack({eye(2), ones({2, 2})})))},
    {"solve_triangular", "pivot 1 is zero", CALL(solve_triangular(square_of({1, 2, 3, 0}), x))},
    {"cholesky", "not positive definite", CALL(cholesky(square_of({1, 2, 2, 1})))},
    {"lstsq", "full rank", CALL(lstsq(outer(linspace(0.1, 1, 5), linspace(0.3, 1, 2)), ones({5})))},
    {"slogdet", "not a square matrix", CALL(slogdet(x))},

    {"rand", "not int32", CALL(rand({2}, DType::i32))},
    {"uniform", "one is -1", CALL(uniform(1, 0))},
    {"normal", "negative, but one is -2", CALL(normal(0, tensor({1.0, -2.0})))},
    {"normal", "(4) and (2, 3)", CALL(normal(x, 1, {4}))},
    {"exponential", "one is nan", CALL(exponential(nan))},
    {"gamma", "positive and finite, but one is 0", CALL(gamma(0, 1))},
    {"bernoulli", "one is 1.5", CALL(bernoulli(1.5))},
    {"randint", "no integers from 3 up to 3", CALL(randint(3, 3, {1}))},
    {"randint", "does not fit in uint8", CALL(randint(0, 257, {1}, DType::u8))},
    {"permutation", "negative", CALL(permutation(-1))},
    {"categorical", "one is -inf", CALL(categorical(x - inf))},
    {"dropout", "rate is 1.5", CALL(dropout(x, 1.5))},
};
// clang-format on

}  // namespace

TEST_CASE("bad input gives an error that names the op and the cause") {
  const Tensor x = ones({2, 3});
  for (const Refusal& refusal : refusals) check_error(ERROR_OF(refusal.call(x)), refusal.op, refusal.cause);
}

}  // namespace xg::table
