#pragma once
#include <concepts>
#include <type_traits>
#include <utility>

namespace xg {

template <class Signature>
class FunctionRef;

/// A callable that is borrowed, so that passing a lambda never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  FunctionRef() = default;
  template <std::invocable<Args...> F>
    requires(!std::same_as<F, FunctionRef>)
  FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  const void* callable_ = nullptr;
  Result (*call_)(const void*, Args...) = nullptr;
};

}  // namespace xg
