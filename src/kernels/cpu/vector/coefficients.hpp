// Made by tools/fit_maths.py. Each list starts with the constant term.
#pragma once
#include <array>

namespace xg::kernels {

template <class T>
struct Coefficients;

template <>
struct Coefficients<float> {
  /// (exp(r) - 1 - r) / r^2, from -0.347 to 0.347, within 1.3e-7.
  static constexpr std::array<float, 5> exp{0.499999994, 0.16666577, 0.0416669441, 0.00836319913,
                                            0.00138938436};
  /// (2 atanh(s) / s - 2) / s^2, by s^2, from 0 to 0.0295, within 2.8e-7.
  static constexpr std::array<float, 3> log{0.666666851, 0.399887462, 0.295816704};
  /// (sin(r) - r) / r^3, by r^2, from 0 to 0.64, within 1.4e-7.
  static constexpr std::array<float, 3> sin{-0.166666644, 0.00833269966, -0.000195778096};
  /// (cos(r) - 1) / r^2, by r^2, from 0 to 0.64, within 7.3e-10.
  static constexpr std::array<float, 4> cos{-0.5, 0.0416666485, -0.00138874795, 2.44500805e-5};
  /// erf(x) / x - 1, by x^2, from 0 to 0.5625, within 4.1e-8.
  static constexpr std::array<float, 6> erf{0.128379163,   -0.376126003,  0.112831639,
                                            -0.0268257536, 0.00509887229, -0.0006653339};
  /// P(N > a) exp(a^2 / 2), from 0 to 14.6, within 6.2e-9.
  static constexpr std::array<float, 5> tail{0.500000003, 0.438273014, 0.183210568, 0.0406225669,
                                             0.00411406858};
  static constexpr std::array<float, 6> tail_divisor{1.0,        1.67443099,  1.20241911,
                                                     0.46940381, 0.101832091, 0.0103123218};
};

template <>
struct Coefficients<double> {
  /// (exp(r) - 1 - r) / r^2, from -0.347 to 0.347, within 2.8e-18.
  static constexpr std::array<double, 11> exp{0.5,
                                              0.16666666666666671,
                                              0.041666666666666611,
                                              0.0083333333333261023,
                                              0.001388888888892294,
                                              0.00019841269874951617,
                                              2.4801587234394897e-5,
                                              2.7557255218751717e-6,
                                              2.7557360158599229e-7,
                                              2.5105297452887744e-8,
                                              2.0885950769429638e-9};
  /// (2 atanh(s) / s - 2) / s^2, by s^2, from 0 to 0.0295, within 4.6e-16.
  static constexpr std::array<double, 7> log{0.66666666666666697, 0.39999999999898362, 0.28571428626502646,
                                             0.22222211047603607, 0.18182895542841897, 0.15331506559162525,
                                             0.14619124929637734};
  /// (sin(r) - r) / r^3, by r^2, from 0 to 0.62, within 1.3e-16.
  static constexpr std::array<double, 6> sin{-0.16666666666666665,    0.0083333333333308616,
                                             -0.00019841269836633066, 2.7557316039794127e-6,
                                             -2.5051119149848899e-8,  1.5917237147427093e-10};
  /// (cos(r) - 1) / r^2, by r^2, from 0 to 0.62, within 4.2e-19.
  static constexpr std::array<double, 7> cos{-0.5,
                                             0.041666666666666634,
                                             -0.0013888888888880452,
                                             2.4801587293452943e-5,
                                             -2.7557315485819832e-7,
                                             2.087587437015964e-9,
                                             -1.1367289173038288e-11};
  /// erf(x) / x - 1, by x^2, from 0 to 0.5625, within 2.2e-17.
  static constexpr std::array<double, 11> erf{
      0.12837916709551257,   -0.37612638903183669,    0.11283791670950076,    -0.026866170643912188,
      0.0052239776100008582, -0.00085483258596026596, 0.00012055277322396001, -1.4923912878378134e-5,
      1.642670166788551e-6,  -1.590896170762071e-7,   1.1368883485451757e-8};
  /// P(N > a) exp(a^2 / 2), from 0 to 39, within 5.5e-17.
  static constexpr std::array<double, 10> tail{
      0.49999999999999998,   0.77436823157504269,  0.59330418496259516,   0.28879649259053391,
      0.097455910278933402,  0.023547129580852719, 0.0040731024552630691, 0.00048803654059622893,
      3.7033930377046266e-5, 1.3756604524218257e-6};
  static constexpr std::array<double, 11> tail_divisor{1.0,
                                                       2.3466210239529418,
                                                       2.5589410549929439,
                                                       1.711983553252024,
                                                       0.78051743359633791,
                                                       0.2543098214616991,
                                                       0.060240330881930446,
                                                       0.010302584065364978,
                                                       0.001226774461302697,
                                                       9.2830297001622518e-5,
                                                       3.4482693863428544e-6};
};

}  // namespace xg::kernels
