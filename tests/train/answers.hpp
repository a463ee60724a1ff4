// What PyTorch computes, from make_answers.py.
#pragma once
#include <functional>

#include "support.hpp"
#include "xgrad/checkpoints.hpp"
#include "xgrad/compile.hpp"

namespace xg {

inline Tensor answer(const std::string& name) {
  static const TensorFile file = load_safetensors(PYTORCH_ANSWERS);
  return file[name];
}

inline double distance(const Tensor& a, const Tensor& b) { return number(max(abs(a - b))); }

enum class Way : std::uint8_t { eager, compiled, traced };
inline constexpr std::array ways{Way::eager, Way::compiled, Way::traced};

template <class F>
std::function<std::invoke_result_t<F>()> run_as(Way way, F f) {
  if (way == Way::compiled) return compile(f);
  if (way == Way::traced) return trace(f);
  return f;
}

}  // namespace xg
