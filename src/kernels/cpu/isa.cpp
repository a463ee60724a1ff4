#include "kernels/cpu/isa.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "xgrad/error.hpp"
#include "xgrad/runtime.hpp"

namespace xg::kernels {
namespace {

constexpr std::array<std::string_view, 3> names{"baseline", "avx2", "avx512"};

Isa best_of_processor() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor that has these two has F16C as well.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa highest_allowed() {
  const char* text = std::getenv("XGRAD_ISA");
  if (text == nullptr || *text == '\0') return Isa::avx512;
  const auto* found = std::ranges::find(names, text);
  if (found == names.end()) fail("isa", "XGRAD_ISA is \"", text, "\"; it must be baseline, avx2 or avx512");
  return static_cast<Isa>(found - names.begin());
}

}  // namespace

Isa active_isa() {
  static const Isa isa = std::min(best_of_processor(), highest_allowed());
  return isa;
}

}  // namespace xg::kernels

std::string_view xg::instruction_set() {
#ifdef __aarch64__
  return "neon";
#else
  return kernels::names.at(static_cast<std::size_t>(kernels::active_isa()));
#endif
}
