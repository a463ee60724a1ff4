#include "kernels/cpu/vector/formula_loops.hpp"

namespace xg::kernels {

template <>
FormulaTable<0> make_loops<this_isa>() {
  return {compile_formulas([](const auto& define) { formulas::define_arithmetic(define); })};
}

}  // namespace xg::kernels
