#include "kernels/cpu/update.hpp"

#include "kernels/cpu/vector/simd.hpp"
#include "kernels/update_formula.hpp"

namespace xg::kernels {
namespace {

using Kind = UpdateRule::Kind;

template <class T, Kind kind>
[[gnu::flatten]] void update_as(const UpdateRule& rule, const UpdateState state, const T* gradient,
                                Index first, Index length) {
  const auto factors =
      update_factors(rule, dtype_of<T>, [](double value) { return Vec<T>(static_cast<T>(value)); });
  for_each_vector<T>(length, [&](Index i, auto count) {
    update_element(
        kind, factors, load(gradient + i, count),
        [&](int k) { return load(static_cast<const T*>(state.old[k]) + first + i, count); },
        [&](int k, Vec<T> value) { store(static_cast<T*>(state.next[k]) + first + i, value, count); });
  });
}

template <class T>
void update(const UpdateRule& rule, const UpdateState& state, const T* gradient, Index first, Index count) {
  constexpr std::array by_kind{update_as<T, Kind::sgd>,      update_as<T, Kind::momentum>,
                               update_as<T, Kind::nesterov>, update_as<T, Kind::adam>,
                               update_as<T, Kind::amsgrad>,  update_as<T, Kind::adagrad>,
                               update_as<T, Kind::rmsprop>,  update_as<T, Kind::centered_rmsprop>};
  by_kind[static_cast<std::size_t>(rule.kind)](rule, state, gradient, first, count);
}

}  // namespace

template <>
UpdateLoops<float> make_loops<this_isa>() {
  return {update<float>};
}

template <>
UpdateLoops<double> make_loops<this_isa>() {
  return {update<double>};
}

}  // namespace xg::kernels
