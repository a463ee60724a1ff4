// A case is one op on one set of inputs, for xgrad and for libtorch.
#pragma once
#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

#include "xgrad/tensor.hpp"

namespace bench {

using xg::Index, xg::Shape;

struct Op {
  std::string name;
  std::function<xg::Tensor(const std::vector<xg::Tensor>& x)> ours;
  std::function<at::Tensor(const std::vector<at::Tensor>& x)> theirs;
  bool random = false;  ///< The two draw different numbers, so only shapes and dtypes can agree.
};

enum class Values : std::uint8_t {
  normal,
  distinct,  ///< Normal, with no ties, which libtorch's sort leaves in any order.
  unit,      ///< Between 0 and 1.
  target,    ///< The same, with no gradient asked for.
  mask,      ///< Bools.
  index,     ///< int64, from 0 up to `Input::limit`.
  definite,  ///< Positive definite matrices.
};

enum class Layout : std::uint8_t { packed, transposed, channels_last };

struct Input {
  Shape shape;
  Values values = Values::normal;
  Layout layout = Layout::packed;
  Index limit = 0;
};

struct Case {
  Op op;
  std::string variant;
  std::vector<Input> inputs;
  at::ScalarType dtype;
};

std::vector<Case> all_cases();

}  // namespace bench
