// Line plots as SVG.
#pragma once
#include <filesystem>
#include <string>
#include <vector>

#include "xgrad/tensor.hpp"

namespace xg {

enum class Stroke : std::uint8_t { solid, dashed, dots };

/// `x` and `y` have the same number of elements, in any shape. NaN and infinity leave a gap, and so does
/// a value that is not positive on a logarithmic axis.
struct Curve {
  std::string label;  ///< For the legend, which leaves out an empty one.
  Tensor x, y;
  Stroke stroke = Stroke::solid;
};

struct PlotOptions {
  std::string title{}, x_label{}, y_label{};
  bool log_x = false, log_y = false;
  int width = 720, height = 440;  ///< In pixels. The legend adds to the height.
};

std::string plot_svg(const std::vector<Curve>& curves, const PlotOptions& options = {});
void save_plot(const std::filesystem::path& path, const std::vector<Curve>& curves,
               const PlotOptions& options = {});

}  // namespace xg
