// Cutting delimited text into cells, and reading one cell as a number.
#pragma once
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace xg::io {

constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// Walks over records, which end at LF, CR or CRLF outside quotes.
class CellCursor {
 public:
  CellCursor(std::string_view text, char delimiter, std::optional<char> comment)
      : at_(text.data()), end_(at_ + text.size()), delimiter_(delimiter), comment_(comment) {}

  /// Moves on from the end of a record to the next that is neither blank nor a comment, if there is one.
  bool next_record();
  bool has_cell() const { return has_cell_; }
  /// Without its quotes and the spaces around it. A doubled quote stays doubled.
  std::string_view cell();
  /// The quick way past a cell that is just a number as C++ spells it. Any other cell is left unread.
  template <class T>
  bool plain_number(T& value) {
    const char* start = at_ != end_ && *at_ == ' ' ? at_ + 1 : at_;
    const auto [stop, error] = std::from_chars(start, end_, value);
    if (error != std::errc() || (stop != end_ && *stop != delimiter_ && !is_line_end(*stop))) return false;
    at_ = stop;
    leave_cell();
    return true;
  }
  /// Steps over `prefix` if the text goes on with it.
  bool take(std::string_view prefix);

  const char* position() const { return at_; }
  /// A quote that was opened and never closed, or null.
  const char* open_quote() const { return open_quote_; }

 private:
  bool is_delimiter(char c) const { return c == delimiter_ || (c == '\t' && delimiter_ == ' '); }
  void skip_padding();
  void leave_cell() {
    if (delimiter_ == ' ') skip_padding();
    has_cell_ = at_ != end_ && !is_line_end(*at_);
    if (has_cell_ && delimiter_ != ' ') ++at_;
  }

  const char *at_, *end_, *open_quote_ = nullptr;
  char delimiter_;
  std::optional<char> comment_;
  bool has_cell_ = false;
};

/// A number respelled for std::from_chars: no thousands marks, a decimal point, and an ASCII sign.
/// Nothing, if the cell is no number under this decimal mark.
std::optional<std::string> plain_spelling(std::string_view cell, char decimal);
/// Under either decimal mark.
bool is_number(std::string_view cell);
/// Empty, or "NA" and the like.
bool is_missing(std::string_view cell);
std::optional<bool> truth_of(std::string_view cell);

std::string_view trimmed(std::string_view text);
bool equal_but_for_case(std::string_view a, std::string_view b);

}  // namespace xg::io
