#pragma once
#include <iosfwd>
#include <memory>
#include <string>

#include "xgrad/detail/tree.hpp"

namespace xg {

struct CompileOptions {
  bool calling_thread_only = false;  ///< Never wakes another thread or waits for one.
  bool time_kernels = false;         ///< For the report. It slows small kernels down.

  // Each pass can be turned off, to see what it does.
  bool merge_duplicates = true;
  bool remove_dead_code = true;
  bool simplify = true;
  bool choose_layouts = true;
  bool fold_constants = true;
  bool fuse = true;
  bool reuse_memory = true;
};

struct KernelTime {
  std::string kernel;
  double seconds = 0;  ///< Per run.
};

/// About the program that ran last.
struct CompileReport {
  Index programs = 0;    ///< How many have been built so far.
  std::string reason{};  ///< Why no earlier one would do.
  std::string text{};
  Index arena_bytes = 0;
  std::vector<KernelTime> times{};  ///< With `time_kernels`.
};
std::ostream& operator<<(std::ostream& out, const CompileReport& report);

namespace compiler {
class Cache;
class Snapshot;
}  // namespace compiler

namespace detail {
class Compiler {
 public:
  explicit Compiler(const CompileOptions& options);
  CompileReport report() const;

 protected:
  template <class Call>
  void run(Call call) const {
    run([](void* context) { (*static_cast<Call*>(context))(); }, &call);
  }

 private:
  void run(void (*call)(void*), void* context) const;
  std::shared_ptr<compiler::Cache> cache_;
};
}  // namespace detail

/// What `compile` returns. Copies share their programs, and any number of threads may call them.
template <class F>
class Compiled : public detail::Compiler {
 public:
  Compiled(F f, const CompileOptions& options) : Compiler(options), f_(std::move(f)) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    using Result = std::decay_t<std::invoke_result_t<F&, Args...>>;
    if constexpr (std::is_void_v<Result>) {
      run([&] { std::invoke(f_, std::forward<Args>(args)...); });
    } else {
      std::optional<Result> result;
      run([&] { result.emplace(std::invoke(f_, std::forward<Args>(args)...)); });
      return Result(std::move(*result));
    }
  }

 private:
  mutable F f_;
};

/// `f`, only faster. `f` is called every time, with its ops recorded, and they then run as one
/// optimised program on today's tensors and numbers. So nothing goes stale.
template <class F>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

/// The part of a Program that does not depend on the function's type.
class ProgramBase {
 public:
  /// Replays over the caller's own row-major buffers: one for each Tensor among the arguments and
  /// the results. Once it has run on a thread, it allocates nothing there. No Graph sees it.
  void run(std::span<const Array> inputs, std::span<const Array> outputs) const;
  void run(std::initializer_list<Array> inputs, std::initializer_list<Array> outputs) const {
    run(std::span(inputs.begin(), inputs.size()), std::span(outputs.begin(), outputs.size()));
  }
  CompileReport report() const;

 protected:
  ProgramBase(const TensorFunction& f, const std::vector<Tensor>& examples, const CompileOptions& options);
  std::vector<Tensor> replay(std::vector<Tensor> arguments) const;

 private:
  std::shared_ptr<compiler::Snapshot> snapshot_;
};

/// What `trace` returns: a handle to a program that replays without calling the function.
template <class Result, class... Args>
class Program : public ProgramBase {
 public:
  template <class Call>
  Program(Call call, const CompileOptions& options)
      : ProgramBase(call.function(), call.inputs(), options), structure_(call.result_structure()) {}

  /// The arguments have the shapes and dtypes that were traced.
  Result operator()(const Args&... args) const {
    const std::vector<Tensor> results = replay(detail::leaves_of(std::tuple(args...)));
    if constexpr (!std::is_void_v<Result>) return detail::with_leaves(structure_, results);
  }

 private:
  std::conditional_t<std::is_void_v<Result>, std::tuple<>, Result> structure_;
};

/// A snapshot of `f`, whose arguments are Tensors or trees of them. Tracing changes no Variable and
/// no random state. Replays read and write the same Variables, and draw fresh random numbers.
template <class F, class... Args>
auto trace(const CompileOptions& options, F&& f, const Args&... examples) {
  static_assert((detail::is_tree<detail::Held<Args>> && ...),
                "a replay could not follow an argument that is not a Tensor; capture it instead");
  using Result = std::decay_t<std::invoke_result_t<F&, detail::Held<Args>&...>>;
  auto with_result = [&f](auto&... args) {
    if constexpr (std::is_void_v<Result>) {
      std::invoke(f, args...);
      return std::tuple();
    } else {
      return std::invoke(f, args...);
    }
  };
  using Returned = std::conditional_t<std::is_same_v<Result, Variable>, Tensor, Result>;
  return Program<Returned, detail::Held<Args>...>(detail::flat_call(with_result, examples...), options);
}

template <class F, class... Args>
  requires(!std::is_same_v<std::decay_t<F>, CompileOptions>)
auto trace(F&& f, const Args&... examples) {
  return trace(CompileOptions{}, f, examples...);
}

}  // namespace xg
