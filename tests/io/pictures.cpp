#include <cmath>
#include <nlohmann/json.hpp>

#include "support.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/debug.hpp"
#include "xgrad/dot.hpp"
#include "xgrad/plot.hpp"
#include "xgrad/profile.hpp"

namespace xg {
namespace {

/// Each piece of `text` that lies between `before` and the next `after`.
std::vector<std::string> pieces(const std::string& text, const std::string& before,
                                const std::string& after) {
  std::vector<std::string> found;
  for (std::size_t at = text.find(before); at != std::string::npos; at = text.find(before, at)) {
    at += before.size();
    found.push_back(text.substr(at, text.find(after, at) - at));
  }
  return found;
}

/// The points of each line of the first curve.
std::vector<std::string> lines_of(const std::string& svg) {
  return pieces(svg, R"(stroke="#0072b2" stroke-width="1.6" points=")", "\"");
}

std::string ticks_of(const std::string& svg) {
  std::string ticks;
  for (const std::string& label : pieces(svg, "text-anchor=\"end\">", "<")) ticks += label + ' ';
  return ticks;
}

std::string plot_of(std::initializer_list<double> y, bool log_y = false) {
  return plot_svg({{"", arange(std::ssize(y)), tensor(y)}}, {.log_y = log_y});
}

TEST_CASE("points lie where the ticks say") {
  for (const bool log_y : {false, true}) {
    const std::string svg = log_y ? plot_of({1e-4, 1, 0.01}, true) : plot_of({0, 4, 2});
    CHECK(ticks_of(svg) == (log_y ? "0.0001 0.001 0.01 0.1 1 " : "0 0.5 1 1.5 2 2.5 3 3.5 4 "));
    std::vector<double> heights;
    for (const std::string& y : pieces(lines_of(svg).at(0), ",", " ")) heights.push_back(std::stod(y));
    CHECK(heights.at(1) < heights.at(0));
    CHECK(std::abs(heights.at(2) - ((heights[0] + heights[1]) / 2)) <= 0.1);
    // Text hangs 4 pixels below its line.
    CHECK(pieces(svg, "y=\"" + printed(std::floor(heights[2]) + 4), "</text>")
              .at(0)
              .ends_with(log_y ? ">0.01" : ">2"));
  }
}

TEST_CASE("values that cannot be shown leave gaps, and no range breaks the axes") {
  CHECK(lines_of(plot_of({1, 2, NAN, 3, 4, INFINITY, 5, 6})).size() == 3);
  CHECK(lines_of(plot_of({1, 2, 0, -1, 3, 4}, true)).size() == 2);
  for (const bool log_y : {false, true}) {
    for (const std::string& svg :
         {plot_of({0, 0}, log_y), plot_of({7}, log_y), plot_of({NAN}, log_y), plot_of({1, 1 + 1e-15}, log_y),
          plot_of({-1.7e308, 1.7e308, 5e-324}, log_y), plot_of({5e-324, 1e-323}, log_y),
          plot_of({0.6, 2.5}, log_y), plot_svg({}, {.log_y = log_y})}) {
      CAPTURE(svg);
      CHECK(pieces(ticks_of(svg), " ", " ").size() >= 2);
      CHECK(svg.find("nan") == std::string::npos);
      CHECK(svg.find("inf") == std::string::npos);
    }
  }
  CHECK_FAILS("same number of elements", plot_svg({{"a", ones({2}), ones({3})}}));
  CHECK_FAILS("at least 240 by 160", plot_svg({}, {.width = 0}));
}

TEST_CASE("a long curve makes a small file, and keeps a spike of one step") {
  const Tensor x = arange(100'000);
  const std::string svg = plot_svg({{"", x, cast(x == 54'321, DType::f32)}});
  CHECK(svg.size() < 50'000);
  CHECK(pieces(lines_of(svg).at(0), ",16.0 ", " ").size() == 1);
}

const std::string markup = "</text>\"]; a->b \\N &lt;\1\xFF";

TEST_CASE("a user's text stays text") {
  const std::string svg =
      plot_svg({{markup, ones({1}), ones({1})}}, {.title = markup, .x_label = markup, .y_label = markup});
  CHECK(pieces(svg, ">&lt;/text&gt;&quot;]; a-&gt;b \\N &amp;lt; \uFFFD<", ">").size() == 4);
  const auto label = [] { named(ones({1}), markup); };
  CHECK(pieces(to_dot(label), "label=\"</text>\\\"]; a->b \\\\N &amp;lt; \uFFFD\\n", "\"").size() == 1);
  CHECK(nlohmann::json::parse(profile(label).trace_json())["traceEvents"].back()["name"] ==
        "</text>\"]; a->b \\N &lt;\1\uFFFD");
}

/// Its edges, as "from>to", by the first lines of the nodes' labels, and with "!" for a mutable Input.
std::string edges_of(const std::string& dot) {
  const auto name_of = [&](const std::string& node) {
    const std::string label = pieces(dot, "  " + node + " [label=\"", "\"").at(0);
    return label.substr(0, label.find('\\'));
  };
  std::string edges;
  std::istringstream lines(dot);
  for (std::string from, arrow, to, rest; std::getline(lines, rest);) {
    if (!(std::istringstream(rest) >> from >> arrow >> to) || arrow != "->") continue;
    edges += name_of(from) + '>' + name_of(to) + (rest.find(" mut\"") != std::string::npos ? "! " : " ");
  }
  return edges;
}

TEST_CASE("the graph shows ops, shapes, names and mutable Inputs, compiled or not") {
  const Variable w(ones({2, 3}));
  const Tensor x = ones({3});
  const auto step = [&] { w.assign(exp(w * x) - x); };
  const std::string dot = to_dot(step, {"weight", w});
  CHECK(edges_of(dot) ==
        "weight>multiply tensor>multiply multiply>exp exp>subtract tensor>subtract weight>assign! "
        "subtract>assign ");
  CHECK(pieces(dot, "label=\"tensor\\n", "\"") == std::vector<std::string>{"float32 (3)"});
  CHECK(pieces(dot, "label=\"exp\\n", "\"") == std::vector<std::string>{"float32 (2, 3)"});
  CHECK(to_dot(compile(step), {"weight", w}) == dot);
  CHECK_FAILS("around that function", compile([&] { to_dot(step); })());

  const std::string backward = to_dot([&] {
    const Graph graph;
    graph.grad(sum(sin(w)), w);
  });
  CHECK(backward.find("cos\\nin the gradient of sin") != std::string::npos);
}

TEST_CASE("a profile counts each call once, and its trace has the same calls") {
  const Tensor x = ones({4});
  const Profile timed = profile([&] {
    on_value(exp(exp(x)), [](const Tensor& seen) {
      sin(seen);
      CHECK_THROWS(
          on_value(seen, [](const Tensor& /*again*/) { fail("test", "a call that never finishes"); }));
    });
  });
  std::string ops;
  for (const Profile::Call& call : timed.calls) ops += call.op + ' ';
  REQUIRE(ops == "exp exp on_value sin identity ");
  CHECK(timed.calls[2].own_seconds ==
        doctest::Approx(timed.calls[2].seconds - timed.calls[3].seconds).scale(1e-9));

  const nlohmann::json event = nlohmann::json::parse(timed.trace_json())["traceEvents"].at(4);
  CHECK(event["name"] == "sin");
  CHECK(event["ph"] == "X");
  CHECK(event["args"]["inputs"] == "float32 (4)");
  CHECK(std::abs(event["ts"].get<double>() - (timed.calls[3].start * 1e6)) < 1e-3);
  CHECK(std::abs(event["dur"].get<double>() - (timed.calls[3].seconds * 1e6)) < 1e-3);
}

TEST_CASE("a profile's table has the longest op first") {
  const Profile timed{.calls = {{"exp", "", "", "", 0, 1e-3, 1e-3},
                                {"cos", "sin", "", "", 0, 5e-3, 5e-3},
                                {"exp", "", "", "", 0, 3e-3, 3e-3}},
                      .seconds = 0.01};
  CHECK(printed(timed) ==
        "  share   total ms   calls    each us  op\n"
        "  50.0%      5.000       1     5000.0  cos, in the gradient of sin\n"
        "  40.0%      4.000       2     2000.0  exp\n"
        "  10.0%      1.000                     (between ops)\n"
        " 100.0%     10.000       3     3333.3  (all)");
}

}  // namespace
}  // namespace xg
