#include "xgrad/checkpoints.hpp"

#include "scratch_folder.hpp"
#include "support.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/scope.hpp"

namespace xg {
namespace {

using Names = std::vector<std::string>;

struct Saved : ScratchFolder {
  const std::filesystem::path path = *this / "run.safetensors";
  const Variable a{zeros({2})}, b{zeros({2})}, c{zeros({2})};
};

TEST_CASE_FIXTURE(Saved, "Q1: Adam resumes with its moments, its count of steps and its rate") {
  const auto run = [&](double rate, double gradient, bool resume) {
    const Variable w(scalar(1.0));
    const Adam adam({w}, {.learning_rate = rate});
    const State state{{"w", w}, {"optimizer", adam}};
    if (resume) load_checkpoint(path, state);
    Gradients gradients;
    gradients.set(w, scalar(gradient));
    adam.step(gradients);
    save_checkpoint(path, state);
    return number(w);
  };
  CHECK(run(0.1, 1, false) == doctest::Approx(0.9));
  CHECK(run(0.5, -1, true) == doctest::Approx(0.905263).epsilon(1e-6));
}

TEST_CASE_FIXTURE(Saved, "one Error lists every fault, and nothing changes") {
  save_safetensors(path, {{"a", ones({2})}, {"b", ones({3})}, {"c", ones({2}, DType::f16)}, {"e", ones({})}});
  const State state{{"a", a}, {"b", b}, {"c", c}, {"d", a.clone()}};
  for (const char* fault :
       {R"("b" has shape (3) in the file and (2) here)", R"("c" is float16 in the file and float32 here)",
        R"("d" is missing)", R"("e" is extra)"}) {
    CHECK_FAILS(fault, load_checkpoint(path, state));
  }
  CHECK_FAILS("has shape",
              load_checkpoint(path, state, {.cast = true, .allow_missing = true, .allow_extra = true}));
  CHECK(numbers(a) == Numbers{0, 0});
  CHECK(numbers(c) == Numbers{0, 0});
}

TEST_CASE_FIXTURE(Saved, "options cast, and allow missing and extra entries") {
  save_safetensors(path, {{"a", cast(tensor({1.5, -2.0}), DType::bf16)}, {"e", ones({})}});
  const State state{{"a", a}, {"b", b}};
  CHECK_FAILS("extra", load_checkpoint(path, state, {.cast = true, .allow_missing = true}));
  CHECK_FAILS("missing", load_checkpoint(path, state, {.cast = true, .allow_extra = true}));
  const LoadReport report =
      load_checkpoint(path, state, {.cast = true, .allow_missing = true, .allow_extra = true});
  CHECK(numbers(a) == Numbers{1.5, -2});
  CHECK(report.missing == Names{"b"});
  CHECK(report.extra == Names{"e"});
}

TEST_CASE_FIXTURE(Saved, "a prefix takes a model out of a whole run") {
  const State model{{"w", a}};
  save_checkpoint(path, {{"model", State{{"w", Variable(ones({2}))}}}, {"model_count", b}});
  CHECK_FAILS("is a prefix needed?", load_checkpoint(path, model));
  CHECK_FAILS("no name matches", load_checkpoint(path, model, {.allow_missing = true, .allow_extra = true}));
  load_checkpoint(path, model, {.prefix = "model"});
  CHECK(numbers(a) == Numbers{1, 1});
}

TEST_CASE_FIXTURE(Saved, "Q3: tied weights need one name, stay tied, and may not differ") {
  const nn::Scope scope;
  const Variable weight = scope.parameter("in", ones({2}));
  scope.tie("out", weight);
  save_checkpoint(path, scope.state());
  load_checkpoint(path, {{"in", a}, {"out", b}});
  CHECK(numbers(a + b) == Numbers{2, 2});
  for (const char* name : {"in", "out"}) {
    weight.assign(zeros({2}));
    save_safetensors(path, {{name, tensor({3.0F, 4.0F})}});
    CHECK(load_checkpoint(path, scope.state()).missing.empty());
    CHECK(numbers(weight) == Numbers{3, 4});
  }
  save_safetensors(path, {{"in", ones({2})}, {"out", zeros({2})}});
  CHECK_FAILS(R"("out" is tied to "in")", load_checkpoint(path, scope.state()));
  CHECK(numbers(weight) == Numbers{3, 4});
}

TEST_CASE_FIXTURE(Saved, "a checkpoint has a version beside the user's metadata") {
  save_checkpoint(path, {"a", a}, {{"note", "best"}});
  CHECK(load_checkpoint(path, {"a", a}).metadata == Metadata{{"note", "best"}});
  CHECK(load_safetensors(path).metadata.at("xgrad_checkpoint") == "1");
  CHECK_FAILS("choose another", save_checkpoint(path, {"a", a}, {{"xgrad_checkpoint", "1"}}));
  save_safetensors(path, {{"a", a}}, {{"xgrad_checkpoint", "2"}});
  CHECK_FAILS("use a newer xgrad", load_checkpoint(path, {"a", a}));
}

}  // namespace
}  // namespace xg
