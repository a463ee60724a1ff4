#include "io/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

namespace xg::io {
namespace {

struct Escape {
  std::string_view from, to;
};

/// Text that can be drawn. A control character with no escape becomes a space.
std::string escaped(std::string_view text, std::initializer_list<Escape> escapes) {
  const std::string valid = valid_utf8(text);
  std::string result;
  for (std::string_view rest = valid; !rest.empty();) {
    const auto* const escape =
        std::ranges::find_if(escapes, [&](const Escape& e) { return rest.starts_with(e.from); });
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {  // XML forbids these two.
      result += "\uFFFD";
      rest.remove_prefix(3);
    } else if (escape != escapes.end()) {
      result += escape->to;
      rest.remove_prefix(escape->from.size());
    } else {
      result += static_cast<unsigned char>(rest.front()) < ' ' ? ' ' : rest.front();
      rest.remove_prefix(1);
    }
  }
  return result;
}

template <class... Arguments>
std::string digits(Arguments... arguments) {
  std::array<char, 400> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), arguments...).ptr};
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 128; })) return std::string(text);
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 200;
  return json_string(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

std::string xml_text(std::string_view text) {
  return escaped(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string dot_string(std::string_view text) {
  // Graphviz expands HTML entities in plain labels too.
  return '"' + escaped(text, {{"&", "&amp;"}, {"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) + '"';
}

std::string csv_cell(std::string_view text) {
  std::string cell = escaped(text, {{"\"", "\"\""}});
  if (const std::size_t first = cell.find_first_not_of(' ');
      first < cell.size() && cell.find_first_of("=+-@") == first) {
    cell.insert(cell.begin(), '\'');
  }
  return cell.find_first_of("\",;|") == std::string::npos ? cell : '"' + cell + '"';
}

std::string shortest(double number) { return digits(number); }
std::string fixed(double number, int decimals) { return digits(number, std::chars_format::fixed, decimals); }

}  // namespace xg::io
