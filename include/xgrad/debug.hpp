// Looking inside a computation. `named` and the hooks give `x` back: go on with what they return.
#pragma once
#include <functional>
#include <memory>
#include <string>

#include "xgrad/tensor.hpp"

namespace xg {

/// Labels a value, and its gradient, in error messages and reports.
Tensor named(const Tensor& x, std::string name);

using Hook = std::function<void(const Tensor&)>;

/// Calls `hook` with the value once it is computed, also under `compile`, and for each row under `vmap`.
/// Under `compile` a hook runs with the program: use what it stores only once the function has returned, and
/// do not read there a Variable that the function writes.
Tensor on_value(const Tensor& x, Hook hook);
/// Calls `hook` with each gradient that arrives.
Tensor on_gradient(const Tensor& x, Hook hook);

namespace detail {
class Watcher;
}

struct FiniteCheckOptions {
  bool allow_infinity = false;  ///< For models that mask with -inf.
};

/// While one is open on a thread, the first op that gives a NaN or an infinity throws an Error that
/// names it. Compiled functions run op by op in that time.
class FiniteCheck {
 public:
  explicit FiniteCheck(const FiniteCheckOptions& options = {});
  FiniteCheck(const FiniteCheck&) = delete;
  FiniteCheck& operator=(const FiniteCheck&) = delete;
  ~FiniteCheck();

 private:
  std::unique_ptr<detail::Watcher> watcher_;
};

}  // namespace xg
