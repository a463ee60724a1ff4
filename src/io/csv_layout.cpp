#include "io/csv_layout.hpp"

#include <algorithm>
#include <clocale>
#include <cwctype>
#include <utility>

#include "io/csv_cells.hpp"
#include "io/text.hpp"

namespace xg::io {
namespace {

constexpr std::size_t sampled_records = 40;
constexpr std::size_t npos = std::string_view::npos;

struct Cell {
  std::string_view text;
  bool is_number;
};

struct Record {
  const char *begin = nullptr, *end = nullptr;
  bool is_remark = false;  ///< It starts with "# ", as numpy.savetxt's header does.
  std::vector<Cell> cells;
  Index numbers = 0;

  bool is_filled(std::size_t column) const { return column < cells.size() && !cells[column].text.empty(); }
  bool has_number(std::size_t column) const { return column < cells.size() && cells[column].is_number; }
};

/// The first records, as one delimiter cuts them.
struct Sample {
  Sample(std::string_view text, char cut_at, std::optional<char> comment) : delimiter(cut_at) {
    CellCursor cursor(text, delimiter, comment);
    while (records.size() < sampled_records && cursor.next_record()) {
      Record record;
      record.begin = cursor.position();
      record.is_remark = cursor.take("# ");
      if (!records.empty()) record.cells.reserve(records.back().cells.size());
      while (cursor.has_cell()) {
        const std::string_view cell = cursor.cell();
        record.numbers +=
            record.cells.emplace_back(Cell{cell, !record.is_remark && is_number(cell)}).is_number;
      }
      record.end = cursor.position();
      // Of a run of remarks, only the last can be the header.
      if (record.is_remark && !records.empty() && records.back().is_remark) records.pop_back();
      records.push_back(std::move(record));
    }
    open_quote = cursor.open_quote();
    for (const Record& record : records) {
      numbers += record.numbers;
      cells += std::ssize(record.cells);
    }
  }

  /// Every record has the same two or more cells.
  bool is_even() const {
    const auto differs = [&](const Record& record) { return record.cells.size() != records[0].cells.size(); };
    return cells > std::ssize(records) && std::ranges::none_of(records, differs);
  }
  /// A tie goes against the rival, since a comma cuts "1,5;2,5" into two numbers as well.
  bool beats(const Sample& rival) const {
    if (is_even() != rival.is_even()) return is_even();
    return numbers + rival.numbers > 0 ? numbers >= rival.numbers : cells > rival.cells;
  }

  char delimiter;
  std::vector<Record> records;
  Index numbers = 0, cells = 0;
  const char* open_quote;
};

void drop_line(std::string_view& text) {
  text.remove_prefix(std::ranges::find_if(text, is_line_end) - text.begin());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
}

Sample sample_with_best_delimiter(std::string_view text, const CsvOptions& options) {
  Sample best(text, ',', options.comment);
  if (best.records.empty()) return best;
  const std::string_view seen(text.data(), best.records.back().end);
  // Unquoted commas cannot be both delimiters and decimal marks.
  if (options.decimal == ',' && !seen.contains('"')) best = Sample(text, ';', options.comment);
  for (const char delimiter : {'|', ';', '\t'}) {
    if (!seen.contains(delimiter)) continue;
    if (Sample other(text, delimiter, options.comment); other.beats(best)) best = std::move(other);
  }
  if (best.numbers == 0 && best.cells == std::ssize(best.records)) {
    if (Sample spaced(text, ' ', options.comment); spaced.numbers > 0) return spaced;
  }
  return best;
}

std::vector<std::string> names_in(const Record& record) {
  std::vector<std::string> names;
  for (const Cell& cell : record.cells) {
    std::string& name = names.emplace_back(cell.text);
    for (std::size_t at = 0; (at = name.find("\"\"", at)) != npos;) name.erase(at++, 1);
  }
  return names;
}

/// The columns that mostly hold numbers, judged by the later records, which are past any title.
std::vector<std::size_t> numeric_columns(std::span<const Record> records) {
  const auto later = records.subspan(records.size() / 2);
  std::vector<Index> counts;
  for (const Record& record : later) {
    counts.resize(std::max(counts.size(), record.cells.size()));
    for (std::size_t i = 0; i < record.cells.size(); ++i) counts[i] += record.cells[i].is_number;
  }
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (2 * counts[i] > std::ssize(later)) columns.push_back(i);
  }
  return columns;
}

/// It has no number, and is not just values of other kinds, such as "NA", "true" or a mistyped "2x".
bool is_words(const Record& record) {
  return record.numbers == 0 && std::ranges::any_of(record.cells, [](const Cell& cell) {
           return !is_missing(cell.text) && !truth_of(cell.text).has_value() &&
                  cell.text.find_first_of("0123456789-") != 0;
         });
}

/// Whether these could be the names that the columns of a file with no header get.
bool are_positions(const std::vector<std::string>& names, std::size_t width) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    std::size_t position = width;
    std::from_chars(name.data(), name.data() + name.size(), position);
    return position < width && name == std::to_string(position);
  });
}

const Record* find_header(std::span<const Record> records, const CsvOptions& options) {
  if (options.header == false) return nullptr;
  const std::vector<std::size_t> numeric = numeric_columns(records);
  const auto data = std::ranges::find_if(records, [&](const Record& record) {
    const Index numbers = std::ranges::count_if(numeric, [&](std::size_t i) { return record.has_number(i); });
    return record.has_number(0) || 2 * numbers > std::ssize(numeric);
  });
  const std::span above(records.begin(), data);

  // Names such as years make a header look like data, so the search takes in one more record.
  for (const Record& record :
       records.first(options.columns.empty() ? 0 : above.size() + (data != records.end()))) {
    if (record.numbers > 0 && are_positions(options.columns, record.cells.size())) continue;
    if (record.numbers == std::ssize(record.cells)) break;
    const std::vector<std::string> names = names_in(record);
    if (std::ranges::all_of(options.columns,
                            [&](const auto& name) { return find_column(names, name).has_value(); }))
      return &record;
  }
  for (const Record& record : above) {
    if (!record.is_remark && is_words(record) &&
        std::ranges::all_of(numeric, [&](std::size_t i) { return record.is_filled(i); }))
      return &record;
  }
  // A header with gaps, or in a remark.
  if (!above.empty() && data != records.end() && is_words(above.back()) &&
      (!above.back().is_remark || above.back().cells.size() == data->cells.size())) {
    return &above.back();
  }
  if (options.header != true) return nullptr;
  return &records[records[0].is_remark && records.size() > 1 ? 1 : 0];
}

/// One cell that a spreadsheet has padded to the width of the row below.
bool is_title(const Record& record, const Record& below) {
  const auto filled = [](const Record& r) {
    return std::ranges::count_if(r.cells, [](const Cell& cell) { return !cell.text.empty(); });
  };
  return record.cells.size() > 1 && record.is_filled(0) && filled(record) == 1 && filled(below) > 1;
}

/// pandas calls columns that have no names 0, 1 and so on, after an empty cell for its index.
bool looks_numbered(const Record& record, const Record& below) {
  Index next = 0;
  for (const Cell& cell : record.cells) {
    if (cell.is_number && cell.text != std::to_string(next++)) return false;
  }
  const auto has_mark = [](const Cell& c) { return c.is_number && c.text.find_first_of(".,") != npos; };
  return next > 1 && (!record.is_filled(0) || std::ranges::any_of(below.cells, has_mark));
}

/// Sets the names, and where the body starts.
void find_columns(const CsvText& text, CsvLayout& layout, std::span<const Record> records,
                  const CsvOptions& options) {
  const Record* header = find_header(records, options);
  if (header != nullptr && header != &records.back() && is_title(*header, header[1]) &&
      are_positions(options.columns, header->cells.size())) {
    if (options.header == true)
      text.fail_at(header->begin, " has one name and looks like a title; .skip_lines drops it");
    records = records.subspan(std::exchange(header, nullptr) + 1 - records.data());
  }
  if (header == nullptr && !options.header && records.size() > 1 && looks_numbered(records[0], records[1])) {
    text.fail_at(records[0].begin,
                 " counts from 0, so it may be data or the names that pandas gives columns; "
                 "set {.header = true} or {.header = false}");
  }
  layout.has_header = header != nullptr;
  records = records.subspan(layout.has_header ? header - records.data()
                                              : records[0].is_remark && records.size() > 1);
  const Record& first = records.front();
  layout.body.remove_prefix((layout.has_header ? first.end : first.begin) - layout.body.data());

  // Spreadsheets leave empty columns at the right.
  std::size_t width = first.cells.size();
  while (width > 1 && std::ranges::none_of(records, [&](const Record& r) { return r.is_filled(width - 1); }))
    --width;
  if (layout.has_header) layout.names = names_in(first);
  for (std::size_t i = layout.names.size(); i < width; ++i) layout.names.push_back(std::to_string(i));
  layout.names.resize(width);
}

/// Takes the last line that is not blank off the body.
std::string_view take_last_line(CsvLayout& layout) {
  const std::size_t last = layout.body.find_last_not_of(std::string(" \t\r\n\"") + layout.delimiter);
  const std::size_t start = last == npos ? 0 : layout.body.find_last_of("\r\n", last) + 1;
  const std::string_view line = layout.body.substr(start);
  layout.body.remove_suffix(line.size());
  return line;
}

/// A row of totals would pass for data when its label is in a column that is not read.
void refuse_totals(const CsvText& text, CsvLayout layout, Index footer = 1) {
  const std::string_view line = take_last_line(layout);
  CellCursor cursor(line, layout.delimiter, {});
  std::string_view label;
  for (cursor.next_record(); cursor.has_cell() && label.empty();) label = cursor.cell();
  if (label.ends_with(':')) label.remove_suffix(1);
  for (const std::string_view word : {"total", "totals", "grand total", "sum"}) {
    if (!equal_but_for_case(label, word)) continue;
    text.fail_at(line.data(), " starts with ", excerpt(label), " and looks like a row of totals; ",
                 "{.skip_footer = ", footer, "} drops it, and {.skip_footer = 0} keeps it");
  }
  // Notes, which have one cell, may stand below the totals.
  while (cursor.has_cell()) {
    if (!cursor.cell().empty()) return;
  }
  if (footer < 10) refuse_totals(text, std::move(layout), footer + 1);
}

void skip_unwanted_rows(const CsvText& text, CsvLayout& layout, const CsvOptions& options) {
  CellCursor cursor(layout.body, layout.delimiter, options.comment);
  for (Index i = 0; i < options.skip_rows && cursor.next_record(); ++i) {
    while (cursor.has_cell()) cursor.cell();
  }
  text.check_quotes(cursor.open_quote());
  layout.body.remove_prefix(cursor.position() - layout.body.data());
  if (!options.skip_footer) refuse_totals(text, layout);
  for (Index i = 0; i < options.skip_footer.value_or(0) && !layout.body.empty(); ++i) take_last_line(layout);
}

/// The first number that only one mark can explain decides for the whole file.
char find_decimal_mark(const CsvText& text, const CsvLayout& layout, const CsvOptions& options) {
  // Semicolons come from places where "1.234" may be a whole number.
  bool points_are_doubtful = layout.delimiter == ';';
  if (!points_are_doubtful && !layout.body.contains(layout.delimiter == ',' ? '"' : ',')) return '.';
  std::vector<bool> is_read(layout.names.size());
  for (const Index column : layout.chosen) is_read[column] = true;
  std::string_view doubtful;
  for (CellCursor cursor(layout.body, layout.delimiter, options.comment); cursor.next_record();) {
    for (std::size_t column = 0; cursor.has_cell(); ++column) {
      const std::string_view cell = cursor.cell();
      if (column >= is_read.size() || cell.find_first_of(".,") == npos) continue;
      const bool point = plain_spelling(cell, '.').has_value(), comma = plain_spelling(cell, ',').has_value();
      // A column that is not read may hold any text, so its decimal commas only raise a doubt.
      points_are_doubtful |= comma && cell.contains(',') && (is_read[column] || !point);
      if (!is_read[column]) continue;
      if (point != comma) return point ? '.' : ',';
      if (point && doubtful.empty()) doubtful = cell;
    }
  }
  if (doubtful.empty() || !points_are_doubtful) return '.';
  text.fail_at(doubtful.data(), " has ", excerpt(doubtful),
               ", which is ambiguous: the mark may be decimal or part thousands; set {.decimal = '.'} or "
               "{.decimal = ','}");
}

/// In any script, and whatever the program's locale is.
std::wstring lower_case(std::string_view name) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::wstring letters(name.size(), L'\0');
  if (std::mbstowcs(letters.data(), std::string(name).c_str(), letters.size()) == npos)
    letters.assign(name.begin(), name.end());
  for (wchar_t& letter : letters) letter = static_cast<wchar_t>(std::towlower(letter));
  uselocale(before);
  return letters.c_str();
}

std::vector<Index> columns_called(std::span<const std::string> names, std::string_view name) {
  std::vector<Index> found;
  for (Index i = 0; i < std::ssize(names); ++i) {
    if (names[i] == name) found.push_back(i);
  }
  if (!found.empty()) return found;
  const std::wstring lowered = lower_case(trimmed(name));
  for (Index i = 0; i < std::ssize(names); ++i) {
    if (lower_case(names[i]) == lowered) found.push_back(i);
  }
  return found;
}

}  // namespace

Index CsvText::line_of(const char* position) const {
  Index line = 0;
  for (std::string_view rest = all; line == 0 || (!rest.empty() && rest.data() <= position); ++line)
    drop_line(rest);
  return line;
}

CsvLayout find_layout(const CsvText& text, const CsvOptions& options) {
  CsvLayout layout;
  std::string_view& body = layout.body = text.all;
  if (body.starts_with("\uFEFF")) body.remove_prefix(3);
  for (Index i = 0; i < options.skip_lines && !body.empty(); ++i) drop_line(body);
  std::optional<char> delimiter = options.delimiter;
  if (body.starts_with("sep=") && body.size() > 5 && is_line_end(body[5])) {  // Excel's way to declare it.
    if (!delimiter && std::string_view(",;\t| :").contains(body[4])) delimiter = body[4];
    drop_line(body);
  }
  const Sample sample =
      delimiter ? Sample(body, *delimiter, options.comment) : sample_with_best_delimiter(body, options);
  if (sample.records.empty()) text.file.fail("it is empty: there is no header and no row");
  text.check_quotes(sample.open_quote);
  layout.delimiter = sample.delimiter;
  find_columns(text, layout, sample.records, options);

  for (const std::string& name : options.columns) {
    const std::optional<Index> column = find_column(layout.names, name);
    if (!column) {
      text.file.fail(why_no_column(layout.names, name),
                     layout.has_header
                         ? ""
                         : "; no header was found, so set .skip_lines or {.header = true} if it has one");
    }
    layout.chosen.push_back(*column);
  }
  for (Index i = 0; options.columns.empty() && i < std::ssize(layout.names); ++i) layout.chosen.push_back(i);
  skip_unwanted_rows(text, layout, options);
  layout.decimal = options.decimal ? *options.decimal : find_decimal_mark(text, layout, options);
  return layout;
}

std::optional<Index> find_column(std::span<const std::string> names, std::string_view name) {
  const std::vector<Index> found = columns_called(names, name);
  if (found.size() != 1) return {};
  return found[0];
}

std::string why_no_column(std::span<const std::string> names, std::string_view name) {
  if (!columns_called(names, name).empty())
    return "several columns are called " + excerpt(name) + "; rename one";
  constexpr std::size_t most_listed = 50;
  std::string message = "there is no column called " + excerpt(name) + "; it has ";
  for (std::size_t i = 0; i < std::min(names.size(), most_listed); ++i)
    message += (i > 0 ? ", " : "") + excerpt(names[i]);
  if (names.size() > most_listed) message += " and more";
  if (std::ranges::any_of(names, [](const std::string& text) { return valid_utf8(text) != text; }))
    message += "; the header is not UTF-8, so set .encoding, as in \"WINDOWS-1252\"";
  return message;
}

}  // namespace xg::io
