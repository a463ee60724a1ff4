#include "xgrad/progress.hpp"

#include <fnmatch.h>

#include "support.hpp"

namespace xg {
namespace {

/// What is printed for losses 1, 2, ... up to `taken`, out of four steps.
std::string report_of(int taken, ProgressOptions options) {
  std::ostringstream out;
  options.out = &out;
  {
    Progress progress("fit", 4, options);
    for (int loss = 1; loss <= taken; ++loss) progress.update(scalar(loss));
  }
  return out.str();
}

bool matches(const std::string& text, const char* pattern) { return fnmatch(pattern, text.c_str(), 0) == 0; }

TEST_CASE("progress: off a terminal it prints plain lines, and few") {
  const std::string text = report_of(4, {.seconds_between = 1e9});
  CHECK(matches(text, "fit  4/4  loss 2.5  */s  in *s\n"));
  CHECK(text.find_first_of("\n\r\x1b") == text.size() - 1);
  CHECK(matches(report_of(4, {.seconds_between = 0}), "fit  1/4  loss 1  *s left\nfit  2/4  loss 1.5  *"));
}

TEST_CASE("progress: on a terminal it redraws a bar on one line") {
  const std::string text = report_of(4, {.redraw = true, .seconds_between = 0});
  CHECK(matches(text, "\rfit  ?#####...............? 1/4 *left*\rfit  ?####################? 4/4 *"));
  CHECK(text.find('\n') == text.size() - 1);
}

TEST_CASE("progress: a loop that ends early or late is reported as it went") {
  CHECK(matches(report_of(2, {.seconds_between = 1e9}), "fit  2/4  loss 1.5  */s  in *s\n"));
  CHECK(matches(report_of(5, {.redraw = true}), "*\rfit  ?####################? 5/4  loss 3 *\n"));
  CHECK(report_of(0, {}).empty());
  CHECK_FAILS("steps is -1", Progress("fit", -1));
}

}  // namespace
}  // namespace xg
