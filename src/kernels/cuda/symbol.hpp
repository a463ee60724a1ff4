// A number in a kernel that is being written. Arithmetic on Symbols builds an expression, and that is
// how the CPU's generic formulas become CUDA source.
#pragma once
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "xgrad/dtype.hpp"
#include "xgrad/shape.hpp"

namespace xg::kernels::cuda {

struct Term;

class Symbol {
 public:
  using value_type = double;

  Symbol() = default;
  /// A literal, which takes the dtype of whatever it is combined with.
  Symbol(double value);
  Symbol(int value);
  Symbol(std::uint32_t value) : Symbol(static_cast<double>(value)) {}
  explicit Symbol(Term term);

  bool defined() const { return term_ != nullptr; }
  Term* get() const { return term_.get(); }
  DType dtype() const;

 private:
  std::shared_ptr<Term> term_;
};

struct Term {
  enum class Kind : std::uint8_t {
    plain,
    word,       ///< An argument of the kernel.
    access,     ///< A load or a position. The kernel knows which.
    reduction,  ///< Of operand 0 over a row, from operand 1, by the functor that `text` names.
  };
  Kind kind = Kind::plain;
  DType dtype;
  /// C++, with $0, $1 and so on for the operands. $S is the run's status.
  std::string text{};
  std::vector<Symbol> operands{};
  Index bits = 0;  ///< Of a word.
  bool is_literal = false;
};

/// Its name in prelude.cuh.
std::string type_name(DType dtype);

// Numbers that are not in the source, so that one kernel serves them all.
Symbol integer(Index value);
Symbol real(double value, DType dtype);

/// As C++ converts, except that floats saturate and NaN gives 0.
Symbol cast(const Symbol& x, DType dtype);
/// Of a float as float64.
Symbol bits_of(const Symbol& x);
Symbol lowest(DType dtype);
Symbol highest(DType dtype);

/// A function of <math.h>, by the name of its float64 form.
Symbol call(std::string_view function, std::vector<Symbol> operands);

// Integers wrap around.
Symbol operator+(const Symbol& a, const Symbol& b);
Symbol operator-(const Symbol& a, const Symbol& b);
Symbol operator*(const Symbol& a, const Symbol& b);
Symbol operator/(const Symbol& a, const Symbol& b);
Symbol operator%(const Symbol& a, const Symbol& b);
Symbol operator^(const Symbol& a, const Symbol& b);
Symbol operator&(const Symbol& a, const Symbol& b);
Symbol operator|(const Symbol& a, const Symbol& b);
Symbol operator<<(const Symbol& a, const Symbol& b);
Symbol operator>>(const Symbol& a, const Symbol& b);
Symbol operator-(const Symbol& x);

Symbol operator==(const Symbol& a, const Symbol& b);
Symbol operator<(const Symbol& a, const Symbol& b);
Symbol operator<=(const Symbol& a, const Symbol& b);
Symbol operator&&(const Symbol& a, const Symbol& b);
Symbol operator||(const Symbol& a, const Symbol& b);
Symbol operator!(const Symbol& x);
inline Symbol operator>(const Symbol& a, const Symbol& b) { return b < a; }
inline Symbol operator>=(const Symbol& a, const Symbol& b) { return b <= a; }

Symbol select(const Symbol& condition, const Symbol& a, const Symbol& b);

// By the names that xsimd gives them.
inline Symbol abs(const Symbol& x) { return call("fabs", {x}); }
inline Symbol sqrt(const Symbol& x) { return call("sqrt", {x}); }
inline Symbol max(const Symbol& a, const Symbol& b) { return select(a > b, a, b); }
inline Symbol fma(const Symbol& a, const Symbol& b, const Symbol& c) { return call("fma", {a, b, c}); }
inline Symbol fnma(const Symbol& a, const Symbol& b, const Symbol& c) { return fma(-a, b, c); }

/// Whether the formula of formulas.hpp with this name has a kernel for operands of this dtype.
bool has_formula(std::string_view name, DType dtype);
Symbol formula(std::string_view name, std::span<const Symbol> operands);

}  // namespace xg::kernels::cuda
