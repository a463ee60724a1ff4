#pragma once
#include <functional>
#include <vector>

#include "xgrad/detail/tree.hpp"

namespace xg {

struct CheckOptions {
  int order = 2;  ///< Also checks the derivative's derivative, up to this many in all.
  double step = 1e-5;
  double tolerance = 1e-6;  ///< Relative to the size of the derivatives.
};

/// Compares the derivatives of `f` at `inputs` with central differences, along random directions.
/// Throws an Error that names the input and the order where they differ. Floating-point inputs are
/// float64, and the others are left alone. Each call of `f` draws the same random numbers.
void check_gradients(const TensorFunction& f, const std::vector<Tensor>& inputs,
                     const CheckOptions& options = {});

void check_gradients(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                     const std::vector<Tensor>& inputs, const CheckOptions& options = {});

}  // namespace xg
