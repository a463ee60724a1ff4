#include <iconv.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/node.hpp"
#include "io/csv_cells.hpp"
#include "io/csv_layout.hpp"
#include "io/text.hpp"
#include "kernels/cpu/parallel.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace {

constexpr std::string_view op = "load_csv";

void check_options(const CsvOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    fail(op, "decimal is '", *options.decimal, "'; it must be '.' or ','");
  if (options.delimiter && std::string_view("\"\r\n.+-0123456789eE").contains(*options.delimiter))
    fail(op, "the delimiter cannot be a quote, a line end or part of a number");
  if (options.skip_lines < 0 || options.skip_rows < 0 || options.skip_footer.value_or(0) < 0)
    fail(op, "skip_lines, skip_rows and skip_footer cannot be negative");
}

std::string decoded(const io::File& file, std::span<char> bytes, const std::string& encoding) {
  const iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    fail(op, "there is no encoding called ", io::excerpt(encoding), "; `iconv -l` lists them");
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> closer(converter, iconv_close);
  std::string text(3 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  std::size_t unread = bytes.size(), room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  if (unread != 0) file.fail("it stops being ", encoding, " at byte ", bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

/// The nearest float, or the same whole number. Nothing, if `T` has no such value.
template <class T>
std::optional<T> narrowed(long double value) {
  using Limits = std::numeric_limits<T>;
  const bool in_range = value >= Limits::lowest() && value <= Limits::max();
  if (std::is_integral_v<T> ? !in_range || value != std::trunc(value) : !in_range && std::isfinite(value))
    return {};
  return static_cast<T>(value);
}

template <class T>
class RowReader {
 public:
  /// std::vector<bool> packs its bits.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

  RowReader(const io::CsvText& text, const io::CsvLayout& layout, const CsvOptions& options)
      : text_(text), layout_(layout), options_(options), is_read_(layout.names.size()) {
    for (const Index column : layout.chosen) is_read_[column] = 1;
    if (options.missing && !(missing_ = narrowed<T>(*options.missing)))
      fail(op, "missing is ", *options.missing, ", which ", dtype_of<T>, " cannot hold");
  }

  /// The chosen cells of some whole records.
  std::vector<Stored> read(std::string_view records) const {
    const std::size_t width = is_read_.size();
    std::vector<Stored> row(width), values;
    // A row takes at least a byte for each cell, which bounds this however many lines are blank.
    const std::size_t most_rows =
        std::min<std::size_t>(std::ranges::count(records, '\n'), records.size() / width) + 1;
    values.reserve(most_rows * layout_.chosen.size());
    io::CellCursor cursor(records, layout_.delimiter, options_.comment);
    while (cursor.next_record()) {
      const io::CellCursor start = cursor;
      for (std::size_t column = 0; column < width; ++column) {
        if (!cursor.has_cell()) reject_width(start);
        if (is_read_[column] == 0) {
          cursor.cell();
        } else if (std::is_same_v<T, bool> || layout_.decimal != '.' || !cursor.plain_number(row[column])) {
          const std::string_view cell = cursor.cell();
          text_.check_quotes(cursor.open_quote());
          row[column] = value_of(cell, column, start);
        }
      }
      while (cursor.has_cell()) {
        if (!cursor.cell().empty()) reject_width(start);
      }
      for (const Index column : layout_.chosen) values.push_back(row[column]);
    }
    text_.check_quotes(cursor.open_quote());
    return values;
  }

 private:
  T value_of(std::string_view cell, std::size_t column, const io::CellCursor& row) const {
    if (const std::optional<std::string> plain = io::plain_spelling(cell, layout_.decimal)) {
      const auto parse = [&](auto& value) {
        return std::from_chars(plain->data(), plain->data() + plain->size(), value).ec == std::errc();
      };
      if constexpr (std::is_floating_point_v<T>) {
        if (T value = 0; parse(value)) return value;
      }
      // What is left is an integer, which may be spelled "12.0", or is beyond the range at either end.
      long double wide = 0;
      if (const std::optional<T> value = parse(wide) ? narrowed<T>(wide) : std::nullopt) return *value;
      reject(cell, column, "does not fit in ", dtype_of<T>, "; choose another .dtype");
    }
    if (const std::optional<bool> truth = io::truth_of(cell)) return *truth;
    if (io::is_missing(cell)) {
      if (missing_) return *missing_;
      reject(cell, column, "is a missing value; set .missing to the number that should stand for it",
             advice(row));
    }
    if (io::is_number(cell))
      reject(cell, column, "is not a number when the decimal mark is '", layout_.decimal,
             "'; use one mark in the whole file");
    reject(cell, column, "is not a number; correct it, or set .columns or .delimiter", advice(row));
  }

  /// What else may be wrong with a row, going by where it is.
  std::string_view advice(io::CellCursor row) const {
    io::CellCursor first(layout_.body, layout_.delimiter, options_.comment);
    first.next_record();
    if (row.take("#")) return "; {.comment = '#'} skips comments";
    if (row.position() == first.position()) {
      return layout_.has_header
                 ? "; .skip_rows drops a row of units below the header, and .skip_lines a title above it"
                 : "; {.header = true} takes this line for the header, and .skip_lines drops a title";
    }
    io::CellCursor rest({row.position(), layout_.body.data() + layout_.body.size()}, layout_.delimiter,
                        options_.comment);
    for (rest.next_record(); rest.has_cell();) rest.cell();
    return rest.next_record() ? "" : "; .skip_footer drops lines below the table";
  }

  template <class... Parts>
  [[noreturn]] void reject(std::string_view cell, std::size_t column, const Parts&... parts) const {
    text_.fail_at(cell.data(), ", column ", column + 1,
                  layout_.has_header ? " (" + io::excerpt(layout_.names[column]) + ")" : "", ": ",
                  io::excerpt(cell), ' ', parts...);
  }

  [[noreturn]] void reject_width(const io::CellCursor& row) const {
    io::CellCursor cursor = row;
    const std::string_view first = cursor.cell();
    std::size_t count = 1;
    for (; cursor.has_cell(); ++count) cursor.cell();
    text_.check_quotes(cursor.open_quote());
    const bool commas = count > is_read_.size() && layout_.delimiter == ',';
    text_.fail_at(
        row.position(), ", which starts with ", io::excerpt(first), ", has ", count,
        count == 1 ? " cell" : " cells", " and the ", layout_.has_header ? "header" : "first row", " has ",
        is_read_.size(),
        commas ? "; a comma inside a cell needs quotes, or {.decimal = ','} if there is one column" : "",
        advice(row));
  }

  const io::CsvText& text_;
  const io::CsvLayout& layout_;
  const CsvOptions& options_;
  std::vector<char> is_read_;
  std::optional<T> missing_;
};

/// Whole records for each thread. A line end after an odd number of quotes may be inside a cell, and a stray
/// quote upsets the count, so text with quotes stays in one piece.
std::vector<std::string_view> pieces_of(std::string_view body) {
  const Index size = std::ssize(body);
  std::vector<std::string_view> pieces;
  for (int left = !body.contains('"') ? kernels::parts_for(size, size / 8) : 1; left > 0; --left) {
    pieces.push_back(body.substr(0, body.find_first_of("\r\n", body.size() / left)));
    body.remove_prefix(pieces.back().size());
  }
  return pieces;
}

template <class T>
Tensor read_values(const io::CsvText& text, const io::CsvLayout& layout, const CsvOptions& options) {
  const RowReader<T> reader(text, layout, options);
  const std::vector<std::string_view> pieces = pieces_of(layout.body);
  const int parts = static_cast<int>(pieces.size());
  std::vector<std::vector<typename RowReader<T>::Stored>> values(parts);
  std::vector<std::exception_ptr> errors(
      parts);  // The first in the file is reported, whichever came first in time.
  kernels::run_parts(parts, [&](int part) {
    try {
      values[part] = reader.read(pieces[part]);
    } catch (const Error&) {
      errors[part] = std::current_exception();
    }
  });
  std::vector<Index> starts{0};
  for (int part = 0; part < parts; ++part) {
    if (errors[part]) std::rethrow_exception(errors[part]);
    starts.push_back(starts.back() + std::ssize(values[part]));
  }
  const Index columns = std::ssize(layout.chosen);
  Tensor result = detail::uninitialized({starts.back() / columns, columns}, dtype_of<T>);
  T* const elements = detail::node_of(result).as<T>();
  kernels::run_parts(parts, [&](int part) { std::ranges::copy(values[part], elements + starts[part]); });
  return result;
}

auto reader_for(DType dtype) {
  switch (dtype) {
    case DType::boolean: return read_values<bool>;
    case DType::u8: return read_values<std::uint8_t>;
    case DType::i32: return read_values<std::int32_t>;
    case DType::i64: return read_values<std::int64_t>;
    case DType::f32: return read_values<float>;
    case DType::f64: return read_values<double>;
    default: fail(op, "cannot read into ", dtype, "; read float64 or int64, and cast");
  }
}

Index column_of(const Table& table, const std::string& name) {
  const std::optional<Index> column = io::find_column(table.names, name);
  if (!column) fail("Table", io::why_no_column(table.names, name));
  return *column;
}

}  // namespace

Tensor Table::operator[](const std::string& name) const { return values(all, column_of(*this, name)); }

Tensor Table::select(const std::vector<std::string>& chosen) const {
  std::vector<Index> columns;
  for (const std::string& name : chosen) columns.push_back(column_of(*this, name));
  return take(values, adopt(std::move(columns), {std::ssize(chosen)}), 1);
}

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  check_options(options);
  const auto read = reader_for(options.dtype);
  const io::InputFile file(op, path);
  const Tensor storage = detail::uninitialized({file.size()}, DType::u8);
  const std::span bytes(detail::node_of(storage).as<char>(), file.size());
  file.read_in_parallel(0, file.size(), bytes.data());
  const std::string converted = options.encoding.empty() ? "" : decoded(file, bytes, options.encoding);
  const io::CsvText text{file,
                         options.encoding.empty() ? std::string_view(bytes.data(), bytes.size()) : converted};
  if (text.all.substr(0, 4096).contains('\0')) {
    file.fail(
        "it has NUL bytes, so it is not UTF-8 text; set {.encoding = \"UTF-16\"} for a spreadsheet's "
        "\"Unicode text\", "
        "and save a workbook as CSV or unpack an archive first");
  }

  const io::CsvLayout layout = io::find_layout(text, options);
  Table table{.names = {}, .values = read(text, layout, options)};
  for (const Index column : layout.chosen) table.names.push_back(layout.names[column]);
  return table;
}

}  // namespace xg
