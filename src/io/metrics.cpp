#include "xgrad/metrics.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "io/file.hpp"
#include "io/text.hpp"

namespace xg {
namespace {

constexpr std::string_view op = "Metrics";

/// Removes the text up to the next separator, and that separator, and returns the text.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

template <class Number>
bool parse(std::string_view cell, Number& number) {
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  return error == std::errc() && end == cell.data() + cell.size();
}

}  // namespace

struct Metrics::Table {
  using Row = std::vector<std::optional<double>>;
  struct Column {
    std::string name;
    std::vector<double> steps{}, values{};
  };

  std::size_t position_of(const std::string& name) const {
    const auto found = std::ranges::find(columns, name, &Column::name);
    if (found == columns.end())
      fail(op, "there is no column called ", io::excerpt(name), "; they are ", header);
    return found - columns.begin();
  }

  void remember(Index step, const Row& row) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!row[i]) continue;
      columns[i].steps.push_back(static_cast<double>(step));
      columns[i].values.push_back(*row[i]);
    }
  }

  /// Remembers the rows before a step, and returns their text.
  std::string recall(const io::InputFile& old, Index end_step) {
    const std::string text = old.read(0, old.size());
    // A last line with no newline was cut short by a crash.
    std::string_view rest = std::string_view(text).substr(0, text.rfind('\n') + 1);
    if (const std::string_view found = take_until(rest, '\n'); found != header) {
      old.fail("its header is ", io::excerpt(found), " and this run's is ", io::excerpt(header),
               "; use another file");
    }
    std::string kept;
    for (Index number = 2; !rest.empty(); ++number) {
      const std::string_view line = take_until(rest, '\n');
      std::string_view cells = line;
      Index step = 0;
      Row row(columns.size());
      bool valid = std::ranges::count(line, ',') == std::ssize(row) && parse(take_until(cells, ','), step);
      for (std::optional<double>& value : row) {
        if (const std::string_view cell = take_until(cells, ','); !cell.empty())
          valid = parse(cell, value.emplace()) && valid;
      }
      if (!valid)
        old.fail("line ", number, " is not a step and ", row.size(),
                 " cells of numbers: ", io::excerpt(line));
      if (step >= end_step) continue;
      remember(step, row);
      (kept += line) += '\n';
    }
    return kept;
  }

  std::string header = "step";
  std::vector<Column> columns;
  std::optional<io::AppendFile> file;
};

Metrics::Metrics(const std::filesystem::path& path, const std::vector<std::string>& columns,
                 const MetricsOptions& options)
    : table_(std::make_unique<Table>()) {
  for (const std::string& name : columns) {
    if (name.empty() || name == "step" || std::ranges::count(columns, name) > 1) {
      fail(op, "a column is called ", io::excerpt(name),
           "; each needs a name of its own, other than \"step\"");
    }
    table_->header += ',' + io::csv_cell(name);
    table_->columns.push_back({name});
  }
  std::error_code unreachable;  // Writing reports it.
  const bool resumes = options.resume_at > 0 && std::filesystem::exists(path, unreachable);
  const std::string rows = resumes ? table_->recall(io::InputFile(op, path), options.resume_at) : "";
  io::write_file(op, path, table_->header + '\n' + rows);
  table_->file.emplace(op, path);
}

Metrics::Metrics(Metrics&&) noexcept = default;
Metrics::~Metrics() = default;

void Metrics::log(Index step, const std::vector<Metric>& values) {
  Table::Row row(table_->columns.size());
  for (const Metric& metric : values) {
    std::optional<double>& cell = row[table_->position_of(metric.name)];
    if (cell) fail(op, "the row for step ", step, " gives ", io::excerpt(metric.name), " twice");
    cell = metric.value;
  }
  std::string line = std::to_string(step);
  for (const std::optional<double>& cell : row) line += ',' + (cell ? io::shortest(*cell) : "");
  table_->file->append(line + '\n');
  table_->remember(step, row);
}

Curve Metrics::curve(const std::string& column) const {
  Table::Column copy = table_->columns[table_->position_of(column)];
  const Shape shape{std::ssize(copy.steps)};
  return {column, adopt(std::move(copy.steps), shape), adopt(std::move(copy.values), shape)};
}

void Metrics::save_plot(const std::filesystem::path& path, PlotOptions options) const {
  std::vector<Curve> curves;
  for (const Table::Column& column : table_->columns) curves.push_back(curve(column.name));
  if (options.x_label.empty()) options.x_label = "step";
  xg::save_plot(path, curves, options);
}

}  // namespace xg
