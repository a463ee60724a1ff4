#include "kernels/cuda/symbol.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>

namespace xg::kernels::cuda {
namespace {

Symbol literal(DType dtype, std::string text) {
  return Symbol({.dtype = dtype, .text = std::move(text), .is_literal = true});
}

std::string exact_text(double value) {
  return std::isfinite(value) ? std::format("{:.17e}", value)
                              : std::format("__longlong_as_double({}LL)", std::bit_cast<Index>(value));
}

Symbol converted(const Symbol& x, DType dtype) {
  return x.dtype() == dtype && !x.get()->is_literal ? x
                                                    : Symbol({.dtype = dtype, .text = "$0", .operands = {x}});
}

/// The operands in one dtype. If all are literals, so is the result.
Term promoted(std::string text, std::vector<Symbol> operands) {
  const auto rank = [](const Symbol& x) { return std::pair(!x.get()->is_literal, x.dtype()); };
  const auto [is_typed, dtype] = rank(std::ranges::max(operands, {}, rank));
  for (Symbol& operand : operands) operand = converted(operand, dtype);
  return {.dtype = dtype, .text = std::move(text), .operands = std::move(operands), .is_literal = !is_typed};
}

Symbol binary(std::string_view sign, const Symbol& a, const Symbol& b) {
  return Symbol(promoted("$0 " + std::string(sign) + " $1", {a, b}));
}

Symbol wrapping(std::string_view sign, const Symbol& a, const Symbol& b) {
  const Symbol result = binary(sign, a, b);
  if (!is_differentiable(result.dtype())) result.get()->text.replace(0, 2, "u64($0)");
  return result;
}

Symbol truth(std::string text, std::vector<Symbol> operands) {
  Term term = promoted(std::move(text), std::move(operands));
  term.dtype = DType::boolean;
  term.is_literal = false;
  return Symbol(std::move(term));
}

Symbol limit(DType dtype, bool is_highest) {
  if (is_differentiable(dtype)) return converted(is_highest ? HUGE_VAL : -HUGE_VAL, dtype);
  const bool is_signed = dtype == DType::i32 || dtype == DType::i64;
  const std::uint64_t top = ~std::uint64_t{0} >> (64 - (8 * size_of(dtype)) + (is_signed ? 1 : 0));
  return Symbol({.dtype = dtype, .text = std::to_string(is_highest ? top : is_signed ? ~top : 0) + "ULL"});
}

}  // namespace

Symbol::Symbol(Term term) : term_(std::make_shared<Term>(std::move(term))) {}
Symbol::Symbol(double value) : Symbol(literal(DType::f64, exact_text(value))) {}
Symbol::Symbol(int value) : Symbol(literal(DType::i64, std::to_string(value))) {}

DType Symbol::dtype() const { return term_->dtype; }

std::string type_name(DType dtype) {
  constexpr std::array names{"bool", "u8", "i32", "i64", "f32", "f64", "", "", "", "u32", "u64"};
  return names.at(static_cast<std::size_t>(dtype));
}

Symbol integer(Index value) { return Symbol({.kind = Term::Kind::word, .dtype = DType::i64, .bits = value}); }

Symbol real(double value, DType dtype) {
  return Symbol({.dtype = dtype,
                 .text = "__longlong_as_double($0)",
                 .operands = {integer(std::bit_cast<Index>(value))}});
}

Symbol cast(const Symbol& x, DType dtype) {
  const Symbol result = converted(x, dtype);
  if (!is_differentiable(x.dtype()) || is_differentiable(dtype) || dtype == DType::boolean) return result;
  const Symbol low = lowest(dtype);
  const Symbol high = highest(dtype);
  return select(x >= converted(high, x.dtype()), high,
                select(x <= converted(low, x.dtype()), low, select(x == x, result, 0)));
}

Symbol bits_of(const Symbol& x) {
  return Symbol({.dtype = DType::i64, .text = "__double_as_longlong($0)", .operands = {x}});
}

Symbol lowest(DType dtype) { return limit(dtype, false); }
Symbol highest(DType dtype) { return limit(dtype, true); }

Symbol call(std::string_view function, std::vector<Symbol> operands) {
  // An integer literal would match no one overload.
  if (operands[0].get()->is_literal) operands[0] = operands[0] * 1.0;
  Term term = promoted(std::string(function), std::move(operands));
  if (term.dtype == DType::f32) term.text += 'f';
  for (std::size_t i = 0; i < term.operands.size(); ++i)
    term.text += (i == 0 ? "($" : ", $") + std::to_string(i);
  term.text += ')';
  return Symbol(std::move(term));
}

Symbol operator+(const Symbol& a, const Symbol& b) { return wrapping("+", a, b); }
Symbol operator-(const Symbol& a, const Symbol& b) { return wrapping("-", a, b); }
Symbol operator*(const Symbol& a, const Symbol& b) { return wrapping("*", a, b); }
Symbol operator/(const Symbol& a, const Symbol& b) { return binary("/", a, b); }
Symbol operator%(const Symbol& a, const Symbol& b) { return binary("%", a, b); }
Symbol operator^(const Symbol& a, const Symbol& b) { return binary("^", a, b); }
Symbol operator&(const Symbol& a, const Symbol& b) { return binary("&", a, b); }
Symbol operator|(const Symbol& a, const Symbol& b) { return binary("|", a, b); }
Symbol operator<<(const Symbol& a, const Symbol& b) { return binary("<<", a, b); }
Symbol operator>>(const Symbol& a, const Symbol& b) { return binary(">>", a, b); }
Symbol operator-(const Symbol& x) {
  return is_differentiable(x.dtype()) ? Symbol(promoted("-$0", {x})) : 0 - x;
}

Symbol operator==(const Symbol& a, const Symbol& b) { return truth("$0 == $1", {a, b}); }
Symbol operator<(const Symbol& a, const Symbol& b) { return truth("$0 < $1", {a, b}); }
Symbol operator<=(const Symbol& a, const Symbol& b) { return truth("$0 <= $1", {a, b}); }
Symbol operator&&(const Symbol& a, const Symbol& b) { return truth("$0 && $1", {a, b}); }
Symbol operator||(const Symbol& a, const Symbol& b) { return truth("$0 || $1", {a, b}); }
Symbol operator!(const Symbol& x) { return truth("!$0", {x}); }

Symbol select(const Symbol& condition, const Symbol& a, const Symbol& b) {
  Term term = promoted("$2 ? $0 : $1", {a, b});
  term.operands.push_back(condition);
  return Symbol(std::move(term));
}

}  // namespace xg::kernels::cuda
