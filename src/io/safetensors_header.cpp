#include "io/safetensors_header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <unordered_set>

#include "io/stored.hpp"
#include "io/text.hpp"

namespace xg::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr Index length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;  // As in Python's package.
constexpr std::string_view metadata_key = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, 13> dtype_names{"BOOL", "U8",  "I32", "I64", "F32", "F64", "I8",
                                                       "I16",  "U16", "U32", "U64", "F16", "BF16"};

/// Takes the header's JSON event by event and stops at the first that is out of place, so that no
/// file makes it build a deep or large tree.
class HeaderParser final : public nlohmann::json::json_sax_t {
 public:
  HeaderParser(const InputFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool start_object(std::size_t /*size*/) override {
    if (depth_ > 1) unexpected("an object");
    entry_ = {};
    ++depth_;
    return true;
  }
  bool end_object() override {
    if (--depth_ == 1 && name_ != metadata_key) add_tensor();
    return true;
  }
  bool key(std::string& text) override {
    if (depth_ == 1 && !names_.insert(text).second) file_.fail("its header has ", excerpt(text), " twice");
    (depth_ == 1 ? name_ : field_) = std::move(text);
    return true;
  }
  bool start_array(std::size_t /*size*/) override {
    if (!in_tensor() || (field_ != "shape" && field_ != "data_offsets")) unexpected("a list");
    list().emplace();
    ++depth_;
    return true;
  }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool number_unsigned(std::uint64_t value) override {
    if (depth_ != 3) unexpected("a number");
    if (value > INT64_MAX) unexpected("a number that is too large");
    if (list()->size() == max_rank) reject("has more than ", max_rank, " numbers in ", field_);
    list()->push_back(static_cast<Index>(value));
    return true;
  }
  bool string(std::string& text) override {
    if (depth_ == 2 && name_ == metadata_key) {
      header_.metadata[field_] = std::move(text);
      return true;
    }
    if (!in_tensor() || field_ != "dtype") unexpected("a string");
    const auto* const found = std::ranges::find(dtype_names, text);
    if (found == dtype_names.end())
      reject("has dtype ", excerpt(text), ", which xgrad lacks; convert it first");
    entry_.dtype = static_cast<DType>(found - dtype_names.begin());
    return true;
  }
  bool null() override {
    if (depth_ != 1 || name_ != metadata_key) unexpected("null");
    return true;
  }
  bool boolean(bool /*value*/) override { unexpected("a boolean"); }
  bool number_integer(std::int64_t /*value*/) override { unexpected("a negative number"); }
  bool number_float(double /*value*/, const std::string& text) override { unexpected(excerpt(text)); }
  bool binary(binary_t& /*value*/) override { unexpected("binary data"); }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    file_.fail("its header stops being JSON at byte ", length_bytes + position - 1);
  }

 private:
  struct Entry {
    std::optional<DType> dtype;
    std::optional<Shape> shape, offsets;
  };

  bool in_tensor() const { return depth_ == 2 && name_ != metadata_key; }
  std::optional<Shape>& list() { return field_ == "shape" ? entry_.shape : entry_.offsets; }

  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    file_.fail(excerpt(name_), ' ', parts...);
  }
  [[noreturn]] void unexpected(std::string_view what) const {
    if (depth_ == 0) file_.fail("its header is ", what, ", not an object");
    if (depth_ == 1) reject("is ", what, ", not an object");
    reject("cannot have ", what, " in ", excerpt(field_));
  }

  void add_tensor() {
    const auto& [dtype, shape, offsets] = entry_;
    if (!dtype || !shape || !offsets || offsets->size() != 2)
      reject("needs a dtype, a shape and two data_offsets");
    if (!bytes_of(*shape, *dtype)) reject("has too large a shape, ", *shape);
    const StoredTensor& stored =
        header_.tensors.emplace_back(StoredTensor{name_, *dtype, *shape, (*offsets)[0]});
    if (offsets->back() - stored.offset != stored.bytes()) {
      reject("is ", *dtype, ' ', *shape, ", which takes ", stored.bytes(),
             " bytes, and its data_offsets are ", *offsets);
    }
  }

  const InputFile& file_;
  SafetensorsHeader& header_;
  int depth_ = 0;  // 1 in the header, 2 in a tensor or the metadata, and 3 in a list.
  std::string name_, field_;
  std::unordered_set<std::string> names_;
  Entry entry_;
};

void check_tiling(const InputFile& file, const SafetensorsHeader& header) {
  Index end = 0;
  for (const StoredTensor& stored : header.tensors) {
    if (stored.offset != end) {
      file.fail(excerpt(stored.name), " starts at offset ", stored.offset,
                " and what comes before it ends at ", end, "; tensors may neither overlap nor leave gaps");
    }
    end += stored.bytes();
  }
  if (const Index present = file.size() - header.size; present != end) {
    file.fail("its header describes ", end, " bytes of data and it has ", present,
              present < end ? "; it may be cut short" : "");
  }
}

std::string joined(const Shape& numbers) {
  std::string text;
  for (const Index number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return text;
}

}  // namespace

SafetensorsHeader read_header(const InputFile& file) {
  std::uint64_t length = 0;
  file.read(0, length_bytes, &length);
  if (length > longest_header) {
    file.fail("it is not a safetensors file: its header would have ", length, " bytes, and the limit is ",
              longest_header);
  }
  SafetensorsHeader header;
  header.size = length_bytes + static_cast<Index>(length);
  HeaderParser parser(file, header);
  nlohmann::json::sax_parse(file.read(length_bytes, static_cast<Index>(length)), &parser);
  std::ranges::sort(header.tensors, {}, [](const StoredTensor& t) { return std::pair(t.offset, t.bytes()); });
  check_tiling(file, header);
  return header;
}

void write_header(AtomicFile& file, const SafetensorsHeader& header) {
  const auto exact = [&](const std::string& text) {
    if (valid_utf8(text) != text) file.fail(excerpt(text), " is not UTF-8, as names and metadata must be");
    return json_string(text);
  };
  std::string json = "{";
  const auto add = [&](const std::string& key, const std::string& value) {
    json += (json.back() == '{' ? "" : ",") + exact(key) + ':' + value;
  };
  if (!header.metadata.empty()) {
    add(std::string(metadata_key), "{");
    for (const auto& [key, value] : header.metadata) add(key, exact(value));
    json += '}';
  }
  for (const StoredTensor& stored : header.tensors) {
    if (stored.name == metadata_key) file.fail("the format reserves the name ", metadata_key);
    add(stored.name, R"({"dtype":")" + std::string(dtype_names[static_cast<std::size_t>(stored.dtype)]) +
                         R"(","shape":[)" + joined(stored.shape) + R"(],"data_offsets":[)" +
                         joined({stored.offset, stored.offset + stored.bytes()}) + "]}");
  }
  json += '}';
  // Readers that map the file want aligned elements.
  json.append(-json.size() % 8, ' ');
  const std::uint64_t length = json.size();
  if (length > longest_header)
    file.fail("its header would have ", length, " bytes, and the limit is ", longest_header);
  file.write({reinterpret_cast<const char*>(&length), length_bytes});
  file.write(json);
}

}  // namespace xg::io
