// Reading and writing at positions along one axis. The `table` that is indexed and the int64 `indices`
// have the rank of the `picked` elements, and broadcast to their shape along the other axes.
#pragma once
#include <string_view>

#include "xgrad/array.hpp"

namespace xg::kernels {

struct Lookup {
  std::string_view op;  ///< For the Error that an index out of range causes.
  Index axis;
  bool labels = false;  ///< The indices name classes, so none may be negative.
  bool operator==(const Lookup&) const = default;
};

[[noreturn]] void fail_index(Lookup lookup, Index index, Index length);

/// A negative index counts from the end.
inline Index checked_position(const Lookup& lookup, Index index, Index length) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(length)) [[likely]]
    return index;
  if (index >= 0 || index < -length || lookup.labels) fail_index(lookup, index, length);
  return index + length;
}

/// `picked` is row-major.
void gather(const Lookup& lookup, const Array& table, const Array& indices, const Array& picked);

enum class Combine : std::uint8_t { add, replace };

/// Elements that meet at one position arrive in their order along the axis, on any number of threads.
void scatter(const Lookup& lookup, Combine combine, const Array& table, const Array& indices,
             const Array& picked);

}  // namespace xg::kernels
