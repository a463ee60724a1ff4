// Random numbers. Philox gives what it gives on the CPU, and cuDNN's dropout has masks of its own.
#include <numbers>

#include "compile/gpu/lowering.hpp"
#include "kernels/philox.hpp"

namespace xg::compiler::gpu {
namespace {

using kernels::Distribution;
using kernels::words_per_group;

Symbol low_half(const Symbol& x) { return cast(x, DType::u32); }
Symbol high_half(const Symbol& x) { return low_half(cast(x, DType::u64) >> 32); }
Symbol joined(const Symbol& low, const Symbol& high) {
  return cast(low, DType::u64) | cast(high, DType::u64) << 32;
}

std::array<Symbol, 4> philox(const Symbol& counter, int stream, const Symbol& key) {
  return kernels::philox<Symbol>({low_half(counter), high_half(counter), low_half(stream), low_half(0)},
                                 low_half(key), high_half(key),
                                 [](const Symbol& word, std::uint32_t constant) {
                                   const Symbol product = cast(word, DType::u64) * constant;
                                   return std::array{low_half(product), high_half(product)};
                                 });
}

Symbol derive_key(const Symbol& key, const Symbol& index) {
  const std::array<Symbol, 4> words = philox(index, kernels::key_stream, key);
  return joined(words[0], words[1]);
}

/// Over an output whose leading axes have a key each.
struct Draws {
  Draws(const Place& keys, const Place& out)
      : kernel(out.shape),
        key(kernel.load(keys.with_axes(~AxisSet{0} << keys.rank(), out.rank()))),
        position(kernel.position_along(~AxisSet{0} << keys.rank())) {}

  Symbol word(const Symbol& at) const {
    constexpr int group = words_per_group;
    constexpr int counters = group / 4;
    const std::array<Symbol, 4> words = philox((at / group * counters) + (at % counters), 0, key);
    const Symbol which = at % group / counters;
    return select(which < 2, select(which == 0, words[0], words[1]), select(which == 2, words[2], words[3]));
  }
  /// As many as `dtype` has, from word `at` on.
  Symbol bits(const Symbol& at, DType dtype) const {
    return size_of(dtype) == 4 ? word(at) : joined(word(at), word(at + 1));
  }
  Symbol unit_interval(const Symbol& at, DType dtype) const {
    return dtype == DType::f32 ? cast(bits(at, dtype) >> 8, dtype) * 0x1p-24
                               : cast(bits(at, dtype) >> 11, dtype) * 0x1p-53;
  }

  Kernel kernel;
  Symbol key, position;
};

Symbol drawn(const Draws& draws, Distribution distribution, DType dtype) {
  const Symbol at = draws.position * static_cast<int>(size_of(dtype) / 4);
  if (distribution == Distribution::bits) return draws.bits(at, dtype);
  if (distribution == Distribution::uniform) return draws.unit_interval(at, dtype);
  constexpr int half = words_per_group / 2;
  const Symbol is_first = at % (2 * half) < half;
  const Symbol first = select(is_first, at, at - half);
  const Symbol angle = draws.unit_interval(first + half, dtype) * (2 * std::numbers::pi);
  return sqrt(-2 * call("log", {1 - draws.unit_interval(first, dtype)})) *
         select(is_first, call("cos", {angle}), call("sin", {angle}));
}

void next_key(const Lowering& call) {
  const auto field = [](const Place& state, Index i) { return state.viewed({}, {}, i); };
  Kernel kernel({});
  const Symbol seed = kernel.load(field(call.in[0], 0));
  const Symbol draws = kernel.load(field(call.in[0], 1));
  kernel.store(call.out[0], derive_key(seed, draws));
  kernel.store(field(call.next[0], 0), seed);
  kernel.store(field(call.next[0], 1), draws + 1);
  call.planner.add(std::move(kernel));
}

void cudnn_dropout(const Lowering& call, const ops::CudnnDropout& settings) {
  const Place x = call.laid_out(call.in[0], call.out[0].strides);
  const Place y = call.out[0];
  const Dropout dropout{x.dtype, x.size, settings.rate};
  if (!settings.draws) {
    const Place reserve = call.laid_out(call.in[1], {1});
    return call.planner.add(by::cudnn, {x, reserve}, {y}, [=](const Addresses& at) {
      stream().drop(dropout, at.of(x), at.of(y), nullptr, at.of(reserve));
    });
  }
  const Place old = call.in[1];
  const Place states = call.next[0];
  const Place reserve = call.out[1];
  call.planner.add(by::cudnn, {x, old}, {y, reserve, states}, [=](const Addresses& at) {
    stream().copy(at.of(states), at.of(old), old.bytes());
    stream().drop(dropout, at.of(x), at.of(y), at.of(states), at.of(reserve));
  });
}

}  // namespace

bool lower_draws(const Lowering& call) {
  const std::string_view name = call.op.name();
  if (name == "next_key") {
    next_key(call);
  } else if (name == "key_of_row") {
    Kernel kernel(call.out[0].shape);
    const Symbol key = kernel.load(call.in[0]);
    kernel.store(call.out[0], derive_key(key, kernel.load(call.in[1])));
    call.planner.add(std::move(kernel));
  } else if (const auto* draw = call.settings<ops::DrawSettings>()) {
    Draws draws(call.in[0], call.out[0]);
    draws.kernel.store(call.out[0], drawn(draws, draw->distribution, draw->dtype));
    call.planner.add(std::move(draws.kernel));
  } else if (const auto* masked = call.settings<ops::CudnnDropout>()) {
    cudnn_dropout(call, *masked);
  } else if (const auto* rate = call.settings<double>(); rate != nullptr && name == "dropout") {
    Draws draws(call.in[1], call.out[0]);
    const Symbol is_kept =
        cast(draws.word(draws.position), DType::i64) >= integer(static_cast<Index>(*rate * 0x1p32));
    draws.kernel.store(
        call.out[0],
        select(is_kept, draws.kernel.load(call.in[0]) * real(1 / (1 - *rate), call.out[0].dtype), 0));
    call.planner.add(std::move(draws.kernel));
  } else {
    return false;
  }
  return true;
}

}  // namespace xg::compiler::gpu
