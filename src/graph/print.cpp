#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>
#include <string>

#include "kernels/cpu/cast.hpp"
#include "xgrad/format.hpp"

namespace xg {
namespace {

constexpr Index most_printed_whole = 1000;
constexpr Index edge_items = 3;
constexpr std::string_view opening = "tensor(";

/// Calls `format` with the element at `offset`, as the widest C++ type of its category.
template <class Format>
std::string format_element(const Array& array, Index offset, const Format& format) {
  const auto format_as = [&](auto value) {
    kernels::cast(Array(array.as<std::byte>() + (offset * size_of(array.dtype)), array.dtype, {}),
                  Array(&value, dtype_of<decltype(value)>, {}));
    return format(value);
  };
  using enum DType;
  switch (array.dtype) {
    case boolean: return format_as(false);
    case f16:
    case bf16:
    case f32: return format_as(0.0F);
    case f64: return format_as(0.0);
    case u64: return format_as(std::uint64_t{});
    default: return format_as(std::int64_t{});
  }
}

template <class Format>
class Printer {
 public:
  Printer(const Array& array, const Format& format) : array_(array), format_(format) {}

  std::string text() {
    // The first pass finds the column width.
    nested(0, 0);
    return nested(0, 0);
  }

 private:
  std::string element(Index offset) {
    const std::string text = format_element(array_, offset, format_);
    width_ = std::max(width_, text.size());
    return std::string(width_ - text.size(), ' ') + text;
  }

  std::string nested(Index axis, Index offset) {
    if (axis == array_.rank()) return element(offset);
    const Index length = array_.shape[axis];
    const Index blank_lines = std::min<Index>(array_.rank() - 1 - axis, 2);
    const std::string separator =
        blank_lines == 0 ? ", "
                         : ',' + std::string(blank_lines, '\n') + std::string(opening.size() + axis + 1, ' ');
    std::string text = "[";
    for (Index i = 0; i < length; ++i) {
      if (i > 0) text += separator;
      if (array_.size > most_printed_whole && i == edge_items && length > 2 * edge_items) {
        text += "..." + separator;
        i = length - edge_items;
      }
      text += nested(axis + 1, offset + (i * array_.strides[axis]));
    }
    return text + ']';
  }

  const Array& array_;
  const Format& format_;
  std::size_t width_ = 0;
};

template <class Format>
std::string describe_tensor(const Tensor& tensor, const Format& format) {
  if (!tensor.defined()) return std::format("{}undefined)", opening);
  const Array& array = tensor.array();
  const bool shows_shape = array.size == 0 || array.size > most_printed_whole;
  return std::format("{}{}{}, {})", opening, array.size == 0 ? "[]" : Printer(array, format).text(),
                     shows_shape ? std::format(", shape {}", array.shape) : "", array.dtype);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << describe_tensor(tensor, [&](auto value) {
           std::ostringstream text;
           text.precision(out.precision());
           text.setf(out.flags(), std::ios::floatfield);
           text << std::boolalpha << value;
           return text.str();
         });
}

std::string detail::format_tensor(const Tensor& tensor, std::string_view specification) {
  if (specification.empty()) {
    return describe_tensor(tensor, []<class T>(T value) {
      return std::vformat(std::is_floating_point_v<T> ? "{:g}" : "{}", std::make_format_args(value));
    });
  }
  const std::string field = std::format("{{:{}}}", specification);
  const bool has_fill = specification.size() > 1 && std::string_view("<>^").contains(specification[1]);
  const bool is_for_floats =
      specification.substr(has_fill ? 1 : 0).find_first_of(".aAeEfFgG") != std::string::npos;
  const auto format = [&]<class T>(T value) {
    const auto real = static_cast<double>(value);
    return is_for_floats && std::is_integral_v<T> ? std::vformat(field, std::make_format_args(real))
                                                  : std::vformat(field, std::make_format_args(value));
  };
  try {
    return tensor.size() == 1 ? format_element(tensor.array(), 0, format) : describe_tensor(tensor, format);
  } catch (const std::format_error& error) {
    fail("format", field, " does not apply to a tensor of ", tensor.dtype(), ": ", error.what());
  }
}

}  // namespace xg
