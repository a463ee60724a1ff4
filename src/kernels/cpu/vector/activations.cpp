#include "kernels/cpu/vector/formula_loops.hpp"

namespace xg::kernels {

template <>
FormulaTable<2> make_loops<this_isa>() {
  return {compile_formulas([](const auto& define) { formulas::define_activations(define); })};
}

}  // namespace xg::kernels
