// Users' text and numbers inside other formats. Whatever the text holds, it stays text.
#pragma once
#include <string>
#include <string_view>

namespace xg::io {

/// With U+FFFD for each broken sequence.
std::string valid_utf8(std::string_view text);

/// In quotes.
std::string json_string(std::string_view text);
/// In quotes, and cut short if it is long: for a message about text that came from a file.
std::string excerpt(std::string_view text);
/// For the content of an element, or an attribute in double quotes.
std::string xml_text(std::string_view text);
/// In quotes, for a Graphviz label. A newline starts a new line.
std::string dot_string(std::string_view text);
/// A cell that no spreadsheet takes for a formula.
std::string csv_cell(std::string_view text);

/// The fewest digits that read back as the same number, in any locale.
std::string shortest(double number);
/// With this many decimals, in any locale.
std::string fixed(double number, int decimals);

}  // namespace xg::io
