#pragma once
#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/formulas.hpp"
#include "xgrad/array.hpp"

namespace xg::kernels {

inline constexpr std::size_t max_arity = 3;

/// Rows of elements for a formula to run over. Strides are in elements.
struct PointwiseRows {
  struct Operand {
    const void* data;
    Index row_stride;
    bool repeats;  ///< One element stands for the whole row.
  };
  Index rows, length;
  void* out;
  Index out_row_stride;
  std::array<Operand, max_arity> in;
};

/// A formula of formulas.hpp, compiled.
struct Formula {
  struct Loops {
    void (*rows)(const PointwiseRows& rows) = nullptr;
    void (*one)(void* out, const void* a, const void* b, const void* c) = nullptr;
  };

  std::string_view name;
  formulas::Domain domain;
  std::size_t arity;
  bool gives_bool;
  /// By the dtype of the last operand, and null outside the domain.
  std::array<Loops, 6> by_dtype;

  const Loops& loops(DType dtype) const { return by_dtype[static_cast<std::size_t>(dtype)]; }
};

const Formula& formula_named(std::string_view name);

/// Applies a formula to operands that broadcast to `out`, which is dense. One element takes about
/// `cost` times as long as an addition.
void map(const Formula& formula, Index cost, std::span<const Array* const> operands, const Array& out);

/// The one call of the loops, with no data yet, that `map` would make for these layouts, if one will do.
std::optional<PointwiseRows> single_call(Index cost, std::span<const Array* const> operands,
                                         const Array& out);

// One table per function of formulas.hpp, so that they compile side by side.
template <int group>
struct FormulaTable {
  std::vector<Formula> formulas;
};

}  // namespace xg::kernels
