// The problems in conv3d.txt.
#pragma once
#include <doctest/doctest.h>

#include <fstream>
#include <map>

#include "source_directory.hpp"
#include "xgrad/conv.hpp"

namespace xg::table {

struct Case {
  std::string line;
  Shape x, w, y;
  Conv3dDescriptor options;
  std::array<double, 3> sums{};  // The loss, dx and dw.
};

inline Case parse(const std::string& line) {
  std::istringstream words(line);
  const auto numbers = [&](Index count) {
    Shape values = Shape::filled(count, 0);
    for (Index& value : values) words >> value;
    return values;
  };
  const Shape x = numbers(5);
  const Index filters = numbers(1)[0];
  const Shape taps = numbers(3);
  const Shape v = numbers(13);
  std::string style;
  std::string data;
  std::string weights;
  words >> style >> data >> weights;
  const Shape cells = numbers(3);

  using enum PaddingStyle;
  const std::map<std::string, PaddingStyle> styles{
      {"given", given}, {"valid", valid}, {"same", same}, {"same_lower", same_lower}};
  const auto in_layout = [&](Index channels, const Shape& spatial) {
    return data == "ncdhw" ? Shape{x[0], channels}.joined(spatial)
                           : Shape{x[0]}.joined(spatial).joined({channels});
  };
  const Index groups = v[6];
  Case result{
      line,
      in_layout(x[1], x.sub(2, 5)),
      weights == "oidhw" ? Shape{filters, x[1] / groups}.joined(taps) : taps.joined({x[1] / groups, filters}),
      in_layout(filters, cells),
      {.stride = {v[0], v[1], v[2]},
       .dilation = {v[3], v[4], v[5]},
       .groups = groups,
       .padding = Sides{v[7], v[8], v[9], v[10], v[11], v[12]},
       .padding_style = styles.at(style),
       .data_layout = data == "ncdhw" ? DataLayout::ncdhw : DataLayout::ndhwc,
       .weights_layout = weights == "oidhw" ? WeightsLayout::oidhw : WeightsLayout::dhwio}};
  for (double& sum : result.sums) words >> sum;
  REQUIRE(words);
  return result;
}

inline std::vector<Case> conv3d_cases() {
  std::ifstream file(get_source_directory() / "tests/ops/networks/conv3d.txt");
  std::vector<Case> cases;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with('#')) cases.push_back(parse(line));
  }
  REQUIRE(cases.size() == 200);
  return cases;
}

}  // namespace xg::table
