// Working out how a table is written. Only what is above the header is ever dropped without being asked for,
// and then only if it does not look like data. Every row below it is read or is an Error.
#pragma once
#include <span>

#include "io/file.hpp"
#include "xgrad/csv.hpp"

namespace xg::io {

/// A file's text, and messages that point into it.
struct CsvText {
  const File& file;
  std::string_view all;

  Index line_of(const char* position) const;
  template <class... Parts>
  [[noreturn]] void fail_at(const char* position, const Parts&... parts) const {
    file.fail("line ", line_of(position), parts...);
  }
  /// Takes a cursor's `open_quote`.
  void check_quotes(const char* open_quote) const {
    if (open_quote != nullptr) fail_at(open_quote, " opens a quote that is never closed");
  }
};

struct CsvLayout {
  char delimiter = ',', decimal = '.';
  bool has_header = false;
  std::vector<std::string> names;  ///< Of all the file's columns.
  std::vector<Index> chosen;       ///< The file's column for each of the result's.
  std::string_view body;           ///< The rows of data.
};

CsvLayout find_layout(const CsvText& text, const CsvOptions& options);

/// Where a name is, as Table describes. Otherwise nothing, and `why_no_column` explains.
std::optional<Index> find_column(std::span<const std::string> names, std::string_view name);
std::string why_no_column(std::span<const std::string> names, std::string_view name);

}  // namespace xg::io
