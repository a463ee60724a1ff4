#pragma once
#include "kernels/cpu/copy.hpp"

namespace xg::kernels {

/// Fills with zeros those that are not null.
inline void zero_all(std::initializer_list<const Array*> arrays) {
  for (const Array* array : arrays) {
    if (array != nullptr) fill_zero(*array);
  }
}

}  // namespace xg::kernels
