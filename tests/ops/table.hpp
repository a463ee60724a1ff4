// The one table of ops. table/FAMILY.cpp lists the entries, table/FAMILY.py says what each is in
// PyTorch, and make_answers.py turns that into answers/FAMILY.txt. checks.cpp checks every entry.
#pragma once
#include <string_view>
#include <vector>

#include "xgrad/tensor.hpp"

namespace xg::table {

using Tensors = std::vector<Tensor>;

/// In a shape, a length that the checks vary: three, zero, and enough to split between threads.
inline constexpr Index n = -1;

/// An input, whose elements are spread evenly from `low` up to, not including, `high`.
struct Spec {
  enum class Kind : char { real = 'f', integer = 'i', mask = 'b' };
  Kind kind;
  Shape shape;
  double low, high;
};

Spec real(const Shape& shape, double low = -2, double high = 2);
Spec positive(const Shape& shape);
Spec integers(const Shape& shape, Index low, Index high);
Spec mask(const Shape& shape);

struct Results : Tensors {
  Results(const Tensor& only);
  Results(const Tensors& several);
  Results(std::initializer_list<Tensor> several);
};

struct Traits {
  bool integers = false;    ///< On whole numbers, integer types give what float64 gives.
  bool random = false;      ///< PyTorch draws other numbers, so there is no twin.
  bool reads_host = false;  ///< The result's shape depends on values, so it cannot be batched or traced.
  double slack = 1;         ///< Multiplies the tolerances, for an ill-conditioned function.
};

// What several families use.
inline constexpr Traits any_number{.integers = true};
inline const Spec matrix = real({n, 19}), block = real({n, 4, 5});

struct Entry {
  std::string_view name;  ///< The public op, and then perhaps "/" and a word for the variant.
  Results (*function)(const Tensors& x);
  std::vector<Spec> inputs;
  Traits traits = {};
};

/// An entry's function of its inputs `x[0]`, `x[1]`...
#define OP(...) []([[maybe_unused]] const Tensors& x) -> Results { return __VA_ARGS__; }

struct Family {
  /// Adds itself to `families()`.
  Family(std::string_view family_name, std::initializer_list<Entry> family_entries);
  std::string_view name;
  std::vector<Entry> entries;
};
const std::vector<const Family*>& families();

/// The lengths that `n` takes.
inline constexpr Index few_rows = 3;
Index many_rows(const Entry& entry);
bool has_rows(const Entry& entry);

/// Numbers in [0, 1) that float32 holds exactly. make_answers.py has the same formula.
double noise(Index stream, Index position);
/// The entry's inputs, with reals in `dtype`.
Tensors inputs_of(const Entry& entry, Index rows, DType dtype, Index first_stream = 0);
/// Gradients from -1 to 1 to send back through the outputs, and empty handles for those with none.
Tensors weights_for(const Tensors& outputs);

}  // namespace xg::table
