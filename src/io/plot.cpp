#include "xgrad/plot.hpp"

#include <algorithm>
#include <cmath>
#include <locale>

#include "io/file.hpp"
#include "io/plot_axis.hpp"
#include "io/text.hpp"

namespace xg {
namespace {

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
constexpr double letter_width = 7.5, line_height = 20, sample_width = 24;

struct Point {
  double x, y;
};

/// Keeps the first, lowest, highest and last point of each stretch that stays in one column of pixels.
/// The line looks the same, spikes included, and a million steps make a small file.
std::vector<Point> thinned(std::span<const Point> line) {
  std::vector<Point> kept;
  for (auto first = line.begin(); first != line.end();) {
    const auto end = std::find_if(first, line.end(),
                                  [&](const Point& p) { return std::floor(p.x) != std::floor(first->x); });
    const auto [lowest, highest] = std::ranges::minmax_element(first, end, {}, &Point::y);
    for (auto point = first; point != end; ++point) {
      if (point == first || point == lowest || point == highest || point + 1 == end) kept.push_back(*point);
    }
    first = end;
  }
  return kept;
}

std::vector<double> all_of(const std::vector<Curve>& curves, Tensor Curve::* coordinate) {
  std::vector<double> values;
  for (const Curve& curve : curves) {
    const std::vector<double> own = (curve.*coordinate).to_vector<double>();
    values.append_range(own);
  }
  return values;
}

class Plot {
 public:
  Plot(const std::vector<Curve>& curves, const PlotOptions& options)
      : options_(options),
        xs_(all_of(curves, &Curve::x)),
        ys_(all_of(curves, &Curve::y)),
        x_axis_(xs_, options.log_x),
        y_axis_(ys_, options.log_y) {
    std::size_t letters = 0;
    for (const auto& tick : y_axis_.ticks()) letters = std::max(letters, tick.label.size());
    left_ = (options.y_label.empty() ? 16 : 36) + (letter_width * static_cast<double>(letters));
    right_ = options.width - 28;
    top_ = options.title.empty() ? 16 : 40;
    bottom_ = options.height - (options.x_label.empty() ? 28 : 48);
    legend_ = {left_, options.height - line_height / 2};

    body_.imbue(std::locale::classic());
    body_.precision(1);
    body_ << std::fixed;
    draw_axes();
    Index first = 0;
    for (std::size_t i = 0; i < curves.size(); first += curves[i++].x.size())
      draw_curve(curves[i], first, colours[i % colours.size()]);
  }

  std::string svg() const {
    const std::string width = std::to_string(options_.width),
                      height = io::fixed(legend_.y + (line_height / 2) + 4, 0);
    return R"(<svg xmlns="http://www.w3.org/2000/svg" width=")" + width + R"(" height=")" + height +
           R"(" viewBox="0 0 )" + width + ' ' + height + R"(" font-family="sans-serif" font-size="12">)" +
           "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n" + body_.str() + "</svg>\n";
  }

 private:
  Point at(double x, double y) const {
    return {left_ + (x * (right_ - left_)), bottom_ + (y * (top_ - bottom_))};
  }

  void draw_text(Point place, std::string_view words, std::string_view anchor,
                 std::string_view attributes = "") {
    if (words.empty()) return;
    body_ << "<text x=\"" << place.x << "\" y=\"" << place.y << "\" text-anchor=\"" << anchor << '"'
          << attributes << '>' << io::xml_text(words) << "</text>\n";
  }

  void draw_line(std::span<const Point> points, std::string_view colour, double width,
                 Stroke stroke = Stroke::solid) {
    if (stroke == Stroke::dots || points.size() == 1) {
      for (const auto [x, y] : points)
        body_ << "<circle cx=\"" << x << "\" cy=\"" << y << R"(" r="2.5" fill=")" << colour << "\"/>\n";
      return;
    }
    body_ << R"(<polyline fill="none" stroke-linejoin="round" stroke=")" << colour << "\" stroke-width=\""
          << width << '"' << (stroke == Stroke::dashed ? R"( stroke-dasharray="6 4")" : "") << " points=\"";
    for (const auto [x, y] : thinned(points)) body_ << x << ',' << y << ' ';
    body_ << "\"/>\n";
  }

  void draw_axes() {
    for (const auto& [x, label] : x_axis_.ticks()) {
      draw_line(std::array{at(x, 0), at(x, 1)}, "#e4e4e4", 1);
      draw_text({at(x, 0).x, bottom_ + 18}, label, "middle");
    }
    for (const auto& [y, label] : y_axis_.ticks()) {
      draw_line(std::array{at(0, y), at(1, y)}, "#e4e4e4", 1);
      draw_text({left_ - 8, at(0, y).y + 4}, label, "end");
    }
    draw_line(std::array{at(0, 1), at(0, 0), at(1, 0)}, "#666666", 1);
    const Point centre = at(0.5, 0.5);
    draw_text({centre.x, 25}, options_.title, "middle", R"( font-size="15")");
    draw_text({centre.x, bottom_ + 38}, options_.x_label, "middle");
    draw_text({-centre.y, 18}, options_.y_label, "middle", R"~( transform="rotate(-90)")~");
  }

  /// Its points are those of `xs_` and `ys_` from `first` on.
  void draw_curve(const Curve& curve, Index first, std::string_view colour) {
    std::vector<Point> stretch;
    const auto end_stretch = [&] {
      if (!stretch.empty()) draw_line(stretch, colour, 1.6, curve.stroke);
      stretch.clear();
    };
    for (Index i = first; i < first + curve.x.size(); ++i) {
      const Point point = at(x_axis_.fraction(xs_[i]), y_axis_.fraction(ys_[i]));
      if (std::isfinite(point.x + point.y)) {
        stretch.push_back(point);
      } else {
        end_stretch();
      }
    }
    end_stretch();
    if (!curve.label.empty()) add_to_legend(curve, colour);
  }

  /// The legend flows in rows below the plot, where it hides nothing.
  void add_to_legend(const Curve& curve, std::string_view colour) {
    const double width = sample_width + 6 + (letter_width * static_cast<double>(curve.label.size()));
    if (legend_.x == left_ || legend_.x + width > right_) legend_ = {left_, legend_.y + line_height};
    const auto [x, y] = legend_;
    draw_line(std::array{Point{x + 2, y - 4}, Point{x + sample_width, y - 4}}, colour, 1.6, curve.stroke);
    draw_text({x + sample_width + 6, y}, curve.label, "start");
    legend_.x += width + 16;
  }

  const PlotOptions& options_;
  std::vector<double> xs_, ys_;
  io::Axis x_axis_, y_axis_;
  double left_, right_, top_, bottom_;
  Point legend_;  // Where its next entry goes.
  std::ostringstream body_;
};

}  // namespace

std::string plot_svg(const std::vector<Curve>& curves, const PlotOptions& options) {
  if (options.width < 240 || options.height < 160) {
    fail("plot", "the size is ", options.width, " by ", options.height, "; it must be at least 240 by 160");
  }
  for (const Curve& curve : curves) {
    if (curve.x.size() == curve.y.size()) continue;
    fail("plot", "the curve ", io::excerpt(curve.label), " has x of shape ", curve.x.shape(),
         " and y of shape ", curve.y.shape(), "; they need the same number of elements");
  }
  return Plot(curves, options).svg();
}

void save_plot(const std::filesystem::path& path, const std::vector<Curve>& curves,
               const PlotOptions& options) {
  io::write_file("save_plot", path, plot_svg(curves, options));
}

}  // namespace xg
