// A .npy file is a magic string, a version, a header's length, the header as a Python dict, and the elements.
#include "xgrad/npy.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "graph/recording.hpp"
#include "io/npy.hpp"
#include "io/stored.hpp"
#include "io/text.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/layout.hpp"

namespace xg::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr Index longest_header = 65'535;
constexpr Index header_alignment = 64;
/// In the order of DType. NumPy has no bfloat16: ml_dtypes and JAX store it as two raw bytes.
constexpr std::array<std::string_view, 13> type_names{"b1", "u1", "i4", "i8", "f4", "f8", "i1",
                                                      "i2", "u2", "u4", "u8", "f2", "V2"};

template <class... Parts>
[[noreturn]] void reject(const NpySource& source, const Parts&... parts) {
  source.file.fail(source.subject, ' ', parts...);
}

struct Header {
  DType dtype = DType::f32;
  bool big_endian = false, column_major = false;
  Shape shape;
};

class HeaderParser {
 public:
  HeaderParser(const NpySource& source, std::string_view text) : source_(source), rest_(text) {}

  Header parse() {
    std::vector<std::string_view> wanted{"descr", "fortran_order", "shape"};
    expect("{");
    list_until("}", [&] {
      const std::string_view key = string();
      if (std::erase(wanted, key) == 0) reject(source_, "has an extra key ", excerpt(key), " in its header");
      expect(":");
      if (key == "descr") {
        descr();
      } else if (key == "shape") {
        expect("(");
        list_until(")", [&] { extent(); });
      } else if (header_.column_major = take("True"); !header_.column_major) {
        expect("False");
      }
    });
    if (!wanted.empty()) reject(source_, "has no ", excerpt(wanted[0]), " in its header");
    if (skip_spaces(); !rest_.empty()) unexpected("its end");
    return header_;
  }

 private:
  [[noreturn]] void unexpected(std::string_view wanted) const {
    reject(source_, "has a damaged header: expected ", wanted, " at ", excerpt(rest_.substr(0, 20)));
  }
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!take(token)) unexpected(token);
  }
  template <class Item>
  void list_until(std::string_view closer, const Item& item) {
    while (!take(closer)) {
      item();
      if (!take(",")) return expect(closer);
    }
  }
  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) unexpected("a string");
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }
  void extent() {
    Index value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) unexpected("a size");
    if (header_.shape.size() == max_rank) reject(source_, "has more than ", max_rank, " axes");
    header_.shape.push_back(value);
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote this.
  }
  void descr() {
    if (take("[")) reject(source_, "holds a structured array; save each field as an array of its own");
    const std::string_view full = string();
    const auto* const found = std::ranges::find(type_names, full.substr(full.find_first_of("<>|=") == 0));
    if (found == type_names.end())
      reject(source_, "has dtype ", excerpt(full), ", which xgrad lacks; convert it to real numbers first");
    header_.dtype = static_cast<DType>(found - type_names.begin());
    header_.big_endian = full.starts_with('>');
  }

  const NpySource& source_;
  std::string_view rest_;
  Header header_;
};

Header read_npy_header(const NpySource& source) {
  Index left = source.size;
  const auto next = [&](Index count) {
    if (count > left) reject(source, "ends inside its header; it may be cut short");
    std::string bytes(count, '\0');
    source.read_next(count, bytes.data());
    left -= count;
    return bytes;
  };
  const std::string start = next(8);
  if (start.starts_with("PK")) reject(source, "is a zip archive; use load_npz");
  if (!start.starts_with(magic)) reject(source, "is not a .npy file");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) reject(source, "has format version ", version, ", and xgrad reads 1 to 3");
  Index length = 0;
  next(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), 4);
  if (length > longest_header)
    reject(source, "has a header of ", length, " bytes, and the limit is ", longest_header);
  const Header header = HeaderParser(source, next(length)).parse();

  const std::optional<Index> bytes = bytes_of(header.shape, header.dtype);
  if (!bytes) reject(source, "has too large a shape, ", header.shape);
  if (*bytes != left) {
    reject(source, "is ", header.dtype, ' ', header.shape, ", which takes ", *bytes, " bytes, and has ", left,
           left < *bytes ? "; it may be cut short" : "; save one array to a file, or several to a .npz");
  }
  return header;
}

Strides dense_strides(const Shape& shape, bool column_major) {
  Shape order;
  for (Index i = 0; i < shape.size(); ++i) order.push_back(column_major ? shape.size() - 1 - i : i);
  return kernels::strides_in_order(shape, order);
}

template <Index width>
void swap_bytes(const Array& array) {
  kernels::parallel_for(array.size, array.size, [bytes = array.as<char>()](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) std::reverse(bytes + i * width, bytes + (i + 1) * width);
  });
}

bool is_column_major(const Array& array) {
  return !array.row_major && kernels::same_strides(array, Array(array.data, array.dtype, array.shape,
                                                                dense_strides(array.shape, true)));
}

std::string header_for(const Array& array, bool column_major) {
  std::string dict = size_of(array.dtype) == 1 ? "{'descr': '|" : "{'descr': '<";
  dict += type_names[static_cast<std::size_t>(array.dtype)];
  dict += column_major ? "', 'fortran_order': True, 'shape': (" : "', 'fortran_order': False, 'shape': (";
  for (const Index extent : array.shape) dict += (dict.back() == '(' ? "" : ", ") + std::to_string(extent);
  dict += array.rank() == 1 ? ",), }" : "), }";
  constexpr Index before_dict = magic.size() + 4;
  const Index length = kernels::round_up(before_dict + std::ssize(dict) + 1, header_alignment) - before_dict;
  dict.resize(length - 1, ' ');
  return std::string(magic) + '\1' + '\0' + static_cast<char>(length) + static_cast<char>(length >> 8) +
         dict + '\n';
}

}  // namespace

Tensor read_npy(const NpySource& source) {
  const Header header = read_npy_header(source);
  Tensor result =
      detail::new_node(header.dtype, header.shape, dense_strides(header.shape, header.column_major));
  detail::node_of(result).allocate();
  const Array& array = detail::node_of(result);
  source.read_next(array.bytes(), array.data);
  if (header.dtype == DType::boolean)
    normalize_bools({array.as<std::uint8_t>(), static_cast<std::size_t>(array.size)});
  if (header.big_endian) {
    if (size_of(header.dtype) == 2) swap_bytes<2>(array);
    if (size_of(header.dtype) == 4) swap_bytes<4>(array);
    if (size_of(header.dtype) == 8) swap_bytes<8>(array);
  }
  return result;
}

NpyBytes::NpyBytes(const Array& array)
    : column_major_(is_column_major(array)),
      header_(header_for(array, column_major_)),
      elements_(array, dense_strides(array.shape, column_major_)),
      size_(array.bytes()) {}

}  // namespace xg::io

namespace xg {

Tensor load_npy(const std::filesystem::path& path) {
  const io::InputFile file("load_npy", path);
  Index offset = 0;
  return io::read_npy({file, "it", file.size(), [&](Index count, void* into) {
                         file.read_in_parallel(std::exchange(offset, offset + count), count, into);
                       }});
}

void save_npy(const std::filesystem::path& path, const Tensor& x) {
  const io::NpyBytes bytes(x.array());
  io::AtomicFile file("save_npy", path);
  file.write(bytes.header());
  file.write(bytes.data());
  file.commit();
}

}  // namespace xg
