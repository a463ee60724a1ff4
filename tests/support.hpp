// What the tests of the core and of training share.
#pragma once
#include <doctest/doctest.h>

#include <sstream>
#include <string>
#include <vector>

#include "xgrad/creation.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/reductions.hpp"
#include "xgrad/shaping.hpp"

namespace xg {

using Numbers = std::vector<double>;

inline double number(const Tensor& x) { return x.item<double>(); }
inline Numbers numbers(const Tensor& x) { return x.to_vector<double>(); }

template <class T>
std::string printed(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace xg

/// Checks that an expression throws an xg::Error whose message holds `words`.
#define CHECK_FAILS(words, ...) CHECK_THROWS_WITH_AS((void)(__VA_ARGS__), doctest::Contains(words), xg::Error)
