#include "io/csv_cells.hpp"

#include <algorithm>
#include <array>

namespace xg::io {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

/// The other of point and comma, an apostrophe, or a space that does not break.
bool take_thousands_mark(std::string_view& text, char decimal) {
  const std::array<std::string_view, 6> marks{
      decimal == '.' ? "," : ".", "'", "\u2019", "\u00A0", "\u202F", "\u2009"};
  return std::ranges::any_of(marks, [&](std::string_view mark) { return take_prefix(text, mark); });
}

bool is_plain_number(std::string_view text) {
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error != std::errc::invalid_argument && stop == text.data() + text.size();
}

}  // namespace

bool CellCursor::next_record() {
  while (at_ != end_) {
    if (is_line_end(*at_)) {
      ++at_;
    } else if (*at_ == comment_ && !std::string_view(at_, end_).starts_with("#N/A")) {
      at_ = std::find_if(at_, end_, is_line_end);
    } else {
      has_cell_ = true;
      if (is_digit(*at_) || *at_ == '-') return true;
      CellCursor ahead = *this;
      while (ahead.has_cell()) {
        if (!ahead.cell().empty() || ahead.open_quote() != nullptr) return true;
      }
      at_ = ahead.at_;
    }
  }
  return false;
}

void CellCursor::skip_padding() {
  while (at_ != end_ && (*at_ == ' ' || (*at_ == '\t' && delimiter_ != '\t'))) ++at_;
}

std::string_view CellCursor::cell() {
  skip_padding();
  const char* const start = at_;
  std::optional<std::string_view> quoted;
  if (take("\"")) {
    do {
      at_ = std::find(at_, end_, '"');
      if (!take("\"")) open_quote_ = start;
    } while (take("\""));
    if (open_quote_ == nullptr) quoted.emplace(start + 1, at_ - 1);
  }
  const char* const tail = at_;
  while (at_ != end_ && !is_delimiter(*at_) && !is_line_end(*at_)) ++at_;
  // Two stray quotes would otherwise swallow the rows between them.
  if (quoted && !trimmed({tail, at_}).empty() && std::ranges::any_of(*quoted, is_line_end))
    open_quote_ = start;
  // Text after the closing quote makes the quotes part of the cell.
  const std::string_view text =
      quoted && trimmed({tail, at_}).empty() ? *quoted : std::string_view(start, at_);
  leave_cell();
  return trimmed(text);
}

bool CellCursor::take(std::string_view prefix) {
  std::string_view rest(at_, end_);
  const bool found = take_prefix(rest, prefix);
  at_ = rest.data();
  return found;
}

std::optional<std::string> plain_spelling(std::string_view cell, char decimal) {
  std::string plain;
  if (take_prefix(cell, "-") || take_prefix(cell, "\u2212")) {
    plain = "-";
  } else {
    take_prefix(cell, "+");
  }
  if (cell.starts_with('-')) return {};
  const std::string_view lead = take_digits(cell);
  plain += lead;
  if (!lead.empty() && lead.size() <= 3 && lead[0] != '0') {
    while (!cell.empty() && cell[0] != decimal && take_thousands_mark(cell, decimal)) {
      const std::string_view group = take_digits(cell);
      if (group.size() != 3) return {};
      plain += group;
    }
  }
  if (take_prefix(cell, {&decimal, 1})) {
    plain += '.';
  } else if (cell.starts_with('.')) {
    return {};
  }
  plain += cell;
  if (!is_plain_number(plain)) return {};
  return plain;
}

bool is_number(std::string_view cell) {
  return is_plain_number(cell) || plain_spelling(cell, '.') || plain_spelling(cell, ',');
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> words{"", "NA", "N/A", "#N/A", "<NA>", "null", "none", "?"};
  return std::ranges::any_of(words, [&](std::string_view word) { return equal_but_for_case(cell, word); });
}

std::optional<bool> truth_of(std::string_view cell) {
  if (equal_but_for_case(cell, "true")) return true;
  if (equal_but_for_case(cell, "false")) return false;
  return {};
}

std::string_view trimmed(std::string_view text) {
  while (take_prefix(text, " ") || take_prefix(text, "\t") || take_prefix(text, "\u00A0")) {
  }
  while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with("\u00A0")) {
    text.remove_suffix(text.ends_with("\u00A0") ? 2 : 1);
  }
  return text;
}

bool equal_but_for_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

}  // namespace xg::io
