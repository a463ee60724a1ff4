#include "xgrad/metrics.hpp"

#include <cmath>

#include "scratch_folder.hpp"
#include "support.hpp"

namespace xg {
namespace {

struct Logged : ScratchFolder {
  const std::filesystem::path path = *this / "run.csv";
};

TEST_CASE_FIXTURE(Logged, "each row is in the file at once, and exact") {
  Metrics metrics(path, {"loss", "test"});
  metrics.log(0, {{"loss", 1.0 / 3}});
  metrics.log(10, {{"test", 1234567}, {"loss", scalar(0.5F)}});
  metrics.log(20, {{"loss", NAN}});
  CHECK_FAILS("no column called \"los\"", metrics.log(30, {{"los", 1}}));
  CHECK_FAILS("twice", metrics.log(30, {{"loss", 1}, {"loss", 2}}));
  CHECK(contents_of(path) == "step,loss,test\n0,0.3333333333333333,\n10,0.5,1234567\n20,nan,\n");
  CHECK(numbers(metrics.curve("loss").x) == Numbers{0, 10, 20});
  CHECK(numbers(metrics.curve("test").y) == Numbers{1234567});
  metrics.save_plot(*this / "run.svg");
  CHECK(contents_of(*this / "run.svg") ==
        plot_svg({metrics.curve("loss"), metrics.curve("test")}, {.x_label = "step"}));
}

TEST_CASE_FIXTURE(Logged, "a column's name stays one cell of text") {
  const Metrics metrics(path, {"a,b", "say \"x\"", "=1+1", " -x", "top-1", "two\nlines"});
  CHECK(contents_of(path) == "step,\"a,b\",\"say \"\"x\"\"\",'=1+1,' -x,top-1,two lines\n");
  CHECK_FAILS("name of its own", Metrics(path, {"a", "a"}));
  CHECK_FAILS("name of its own", Metrics(path, {"step"}));
}

TEST_CASE_FIXTURE(Logged, "resuming keeps the earlier rows that are whole") {
  const std::string old = "step,a,b\n0,0.1,\n1,inf,2\n2,3,4\n1";
  written(path, old);
  CHECK_FAILS("use another file", Metrics(path, {"a"}, {.resume_at = 2}));
  CHECK(contents_of(path) == old);
  Metrics metrics(path, {"a", "b"}, {.resume_at = 2});
  metrics.log(2, {{"a", 5}});
  CHECK(contents_of(path) == "step,a,b\n0,0.1,\n1,inf,2\n2,5,\n");
  CHECK(numbers(metrics.curve("a").y) == Numbers{0.1, INFINITY, 5});
  for (const std::string line : {"0,2x\n", "0,1,2\n", "x,1\n"}) {
    CHECK_FAILS("line 2", Metrics(written(path, "step,a\n" + line), {"a"}, {.resume_at = 2}));
  }
}

}  // namespace
}  // namespace xg
