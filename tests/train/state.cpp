#include "support.hpp"
#include "xgrad/training.hpp"

namespace xg {
namespace {

struct Run {
  std::uint64_t seed;
  nn::Scope s{};
  nn::Linear fc{s / "fc", 2, 2};
  nn::BatchNorm norm{s / "norm", 2};
  Generator generator{seed};
  AdamW adam{s.parameters()};
  Schedule schedule{adam, cosine_decay(30)};
  BatchStream<1> batches{{reshape(sin(arange(22)), {11, 2})}, {.size = 4, .seed = seed}};

  State state() const {
    return {
        {"model", s}, {"optimizer", adam}, {"schedule", schedule}, {"data", batches}, {"random", generator}};
  }
  Numbers train(int steps) {
    Numbers losses;
    for (int i = 0; i < steps; ++i) {
      const Graph g;
      const Tensor loss =
          sum(sin(dropout(norm(fc(batches.next()[0]), Mode::train), 0.3, Mode::train, generator)));
      adam.step(g.grad(loss, s.parameters()));
      schedule.step();
      losses.push_back(number(loss));
    }
    return losses;
  }
};

TEST_CASE("state: assigning it resumes a run exactly, within an epoch or at its end") {
  for (const int steps : {1, 3, 5}) {
    Run first{1};
    Run second{2};
    first.train(steps);
    for (const auto& [name, variable] : first.state()) second.state()[name].assign(variable);
    CHECK(first.train(8) == second.train(8));
  }
}

TEST_CASE("state: names") {
  const Run run{0};
  for (const char* name : {"model.norm.running_var", "optimizer.learning_rate.0", "optimizer.3.exp_avg_sq",
                           "schedule.step", "data.epoch", "random"}) {
    CHECK_MESSAGE(run.state().find(name) != nullptr, name);
  }
  CHECK((run.s / "fc").state()["bias"].id() == run.fc.bias.value().id());
  CHECK_FAILS("named \"fc\"", run.state()["fc"]);
  CHECK_FAILS("\"a.fc.weight\" is taken", State{{"a", run.s}, {"a", run.s}});
}

TEST_CASE("state: a stream gives each epoch's batches in turn") {
  const Dataset<1> data{arange(5)};
  BatchStream stream(data, {.size = 2, .seed = 7});
  for (Index epoch = 0; epoch < 3; ++epoch) {
    for (const auto& [rows] : Batches(data, {.size = 2, .seed = 7}, epoch)) {
      CHECK(stream.epoch() == epoch);
      CHECK(numbers(stream.next()[0]) == numbers(rows));
    }
  }
  CHECK_FAILS("no batch 0 among 0", BatchStream(data, {.size = 6, .drop_last = true}).next());
}

}  // namespace
}  // namespace xg
