#pragma once
#include <memory>

#include "xgrad/plot.hpp"

namespace xg {

/// One measurement: `{"loss", 0.25}`, or `{"loss", loss}` for a Tensor of one element.
struct Metric {
  Metric(std::string column, double number) : name(std::move(column)), value(number) {}
  Metric(std::string column, const Tensor& x) : Metric(std::move(column), x.item<double>()) {}

  std::string name;
  double value;
};

struct MetricsOptions {
  /// Keeps the rows of an existing file whose steps come before this one. With 0 the file starts afresh.
  Index resume_at = 0;
};

/// A CSV file with a "step" column and the named ones. Each row is written at once, so it can be watched
/// and survives a crash. Use it from one thread at a time.
class Metrics {
 public:
  Metrics(const std::filesystem::path& path, const std::vector<std::string>& columns,
          const MetricsOptions& options = {});
  Metrics(Metrics&&) noexcept;
  ~Metrics();

  /// Adds a row. A column that is not named gets an empty cell.
  void log(Index step, const std::vector<Metric>& values);

  /// One column against the step.
  Curve curve(const std::string& column) const;
  /// Draws every column.
  void save_plot(const std::filesystem::path& path, PlotOptions options = {}) const;

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

}  // namespace xg
