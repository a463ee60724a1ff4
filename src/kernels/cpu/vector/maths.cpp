#include "kernels/cpu/vector/formula_loops.hpp"
#include "kernels/cpu/vector/gamma.hpp"
#include "kernels/cpu/vector/power.hpp"

namespace xg::kernels {

template <>
FormulaTable<1> make_loops<this_isa>() {
  return {compile_formulas([](const auto& define) { formulas::define_maths(define); })};
}

}  // namespace xg::kernels
