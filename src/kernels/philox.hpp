// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): a keyed bijection of 128-bit counters, so
// any random number can be computed on its own, on any thread, in any order.
#pragma once
#include <array>
#include <cstdint>

namespace xg::kernels {

/// `Word` is a 32-bit word or a vector of them. `multiply(word, constant)` gives the product's low and high
/// halves.
template <class Word, class Key, class Multiply>
std::array<Word, 4> philox(std::array<Word, 4> x, Key key0, Key key1, const Multiply& multiply) {
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, key0 = key0 + 0x9E3779B9, key1 = key1 + 0xBB67AE85) {
    const auto [low0, high0] = multiply(x[0], 0xD2511F53);
    const auto [low1, high1] = multiply(x[2], 0xCD9E8D57);
    x = {high1 ^ x[1] ^ key0, low1, high0 ^ x[3] ^ key1, low0};
  }
  return x;
}

template <class Word, class Multiply>
std::array<Word, 4> philox(const std::array<Word, 4>& x, std::uint64_t key, const Multiply& multiply) {
  return philox(x, static_cast<std::uint32_t>(key), static_cast<std::uint32_t>(key >> 32), multiply);
}

inline std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key) {
  return philox(counter, key, [](std::uint64_t word, std::uint32_t constant) {
    return std::array{static_cast<std::uint32_t>(word * constant),
                      static_cast<std::uint32_t>(word * constant >> 32)};
  });
}

/// The third word of the counters that keys come from. It is 0 for a stream of random words.
inline constexpr int key_stream = 1;

/// The key of draw number `index` under `key`.
inline std::uint64_t derive_key(std::uint64_t key, std::uint64_t index) {
  const auto words = philox(
      {static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(index >> 32), key_stream, 0}, key);
  return words[0] | std::uint64_t{words[1]} << 32;
}

}  // namespace xg::kernels
