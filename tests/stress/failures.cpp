// Makes a step fail at each of its points in turn. LeakSanitizer, in CI, adds its own verdict at the end.
#include <future>

#include "graph/recording.hpp"
#include "stress/faults.hpp"
#include "stress/model.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/custom_gradient.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/vmap.hpp"

namespace xg {
namespace {

using faults::Source;

/// Not a std::exception, as a user's need not be.
struct OpFailed {};

void point() {
  if (faults::strikes(Source::op)) throw OpFailed();  // NOLINT(hicpp-exception-baseclass)
}

/// Copies input 0, and counts its calls in input 1 if there is one. Each of its members can throw.
struct Fragile : Op {
  static Tensor of(std::vector<Input> inputs) {
    return TensorBuilder(Fragile()).set_inputs(std::move(inputs)).build();
  }

  std::string_view name() const override { return "fragile"; }
  void infer(InferContext& ctx) const override {
    Op::infer(ctx);
    point();
  }
  void compute(ComputeContext& ctx) const override {
    borrow(ctx.input_array(0)).copy_to(ctx.output_array(0));
    if (ctx.input_count() == 2) ++*ctx.input_mut_array(1).as<float>();
    point();
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, of({ctx.output_grad(0)}));
    point();
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    point();
    return ctx.call_again({ctx.input(0)});
  }
  std::optional<Cut> cut(const ComputeContext& /*ctx*/) const override {
    point();
    return Cut{{0}, {0}};
  }

  /// Held by every copy, and so by any history or program that outstays its time.
  std::shared_ptr<int> witness = copies;
  static inline const std::shared_ptr<int> copies = std::make_shared<int>();
};

using Step = std::function<Tensor()>;

struct Way {
  const char* name;
  Step (*make)(const Model&);
  bool is_warm;            ///< All trials share one step, which has run before.
  bool is_all_or_nothing;  ///< A failure changes no weight.
};

Step eager(const Model& model) {
  return [&] { return model.step(); };
}
Step compiled(const Model& model) { return compile(eager(model)); }
Step traced(const Model& model) {
  return [&, program = std::optional<Program<Tensor>>()]() mutable {
    if (!program) program.emplace(trace(eager(model)));
    return (*program)();
  };
}

/// Reads the loss while its Graph is open, and goes on after a failure, as a function that catches it may.
Step compiled_and_caught(const Model& model) {
  return compile([&] {
    try {
      const Graph graph;
      const Tensor loss = model.step();
      return scalar(number(loss));
    } catch (...) {
      number(sum(model.out.weight));
      throw;
    }
  });
}

/// Reads a value halfway, and leaves history behind for a Graph outside.
Step compiled_in_pieces(const Model& model) {
  return [&, forward = compile([&] {
               const Tensor logits = model.logits(model.images, Mode::train);
               return cross_entropy(logits - number(max(logits)), model.labels) + grad(square)(sum(logits));
             })] {
    const Graph graph;
    return graph.grad(forward(), model.conv.weight);
  };
}

Step transformed(const Model& model) {
  return [&] {
    const auto f = checkpoint([&](const Tensor& x) { return sum(square(Fragile::of({model.out(x)}))); });
    const Tensor rows = model.out.weight;
    return jvp(vmap(grad(f)), rows, rows).second;
  };
}

constexpr std::array ways{
    Way{"eager", eager, false, false},
    Way{"the first compiled call", compiled, false, false},
    Way{"a later compiled call", compiled, true, false},
    Way{"caught inside compile", compiled_and_caught, true, false},
    Way{"tracing", traced, false, true},
    Way{"a replay", traced, true, true},
    Way{"compiled in pieces", compiled_in_pieces, true, false},
    Way{"transforms", transformed, false, true},
};

/// One model, and what its step gives when nothing fails.
class Trials {
 public:
  Trials(const Way& way, Index rows, Index width) : way_(way), model_(1, rows, width) {
    const Variable calls = model_.s.buffer("calls", scalar(0.0F));
    model_.activation = [calls](const Tensor& x) {
      return Fragile::of({tanh(Fragile::of({x, Input::mut(calls)}))});
    };
    for (const Named& named : State{{"model", model_.s}, {"adam", model_.adam}, {"random", model_.generator}})
      start_.emplace_back(named.variable, named.variable);
    unchanged_ = model_.learned();
    warm_step_ = way.make(model_);
    expected_ = outcome(warm_step_);
  }

  /// Returns how many of the trials threw.
  int fail_at_each_point(Source source, bool lasting) {
    const std::size_t live = memory_use().live;
    const auto op_copies = Fragile::copies.use_count();
    int thrown = 0;
    for (std::int64_t first = 0; first == 0 || faults::struck(); ++first) {
      // A new thread has empty pools and caches, and gives back all that they hold when it ends.
      const auto trial = [&] { return fails_at(source, first, lasting); };
      thrown += std::async(std::launch::async, trial).get() ? 1 : 0;
      REQUIRE_MESSAGE(Fragile::copies.use_count() == op_copies, "at point ", first);
      REQUIRE_MESSAGE(memory_use().live <= live, "at point ", first);
    }
    return thrown;
  }

 private:
  bool fails_at(Source source, std::int64_t first, bool lasting) {
    INFO(std::string(way_.name), ", at point ", first, std::string(lasting ? " and after" : ""));
    const Step cold_step = way_.make(model_);
    const Step& step = way_.is_warm ? warm_step_ : cold_step;
    release_cached_memory();
    Tensor result;
    try {
      const faults::Plan plan(source, first, lasting);
      result = step();
    } catch (const OpFailed&) {
      REQUIRE(source == Source::op);
    } catch (const std::bad_alloc&) {
      REQUIRE(source == Source::allocation);
    } catch (const Error& error) {
      REQUIRE(error.what() == doctest::Contains("out of memory"));
    }
    REQUIRE(detail::Recording::current() == nullptr);
    if (result.defined()) {
      REQUIRE(outcome([&] { return result; }) == expected_);
      return false;
    }
    if (way_.is_all_or_nothing) REQUIRE(model_.learned() == unchanged_);
    rewind();
    REQUIRE(outcome(step) == expected_);
    return true;
  }

  std::pair<Numbers, Numbers> outcome(const Step& step) {
    const Numbers result = numbers(step());
    const Numbers learned = model_.learned();
    rewind();
    return {result, learned};
  }

  void rewind() {
    for (const auto& [variable, value] : start_) variable.assign(value + 0);
  }

  const Way& way_;
  Model model_;
  Step warm_step_;
  std::vector<std::pair<Variable, Tensor>> start_;
  Numbers unchanged_;
  std::pair<Numbers, Numbers> expected_;
};

TEST_CASE("an allocation that fails at any point leaves the engine usable, and leaks nothing") {
  set_threads(1);
  for (const Way& way : ways) {
    Trials trials(way, 4, 8);
    CHECK(trials.fail_at_each_point(Source::allocation, true) > 0);
    // Building a program has thousands of points, which are too slow to try twice.
    if (way.is_warm || way.make == eager) CHECK(trials.fail_at_each_point(Source::allocation, false) > 0);
  }
}

TEST_CASE("so does one in a step that is large enough for workers, tiles and fused updates") {
  set_threads(2);
  // An update that is fused with a product needs working memory, so it can fail after others have written.
  for (const Way& way : {ways[0], Way{"a replay", traced, true, false}})
    CHECK(Trials(way, 8, 1100).fail_at_each_point(Source::allocation, true) > 0);
}

TEST_CASE("so does an op that throws at any point, on any thread") {
  set_threads(2);
  for (const Way& way : ways) {
    Trials trials(way, 64, 128);
    for (const bool lasting : {false, true}) CHECK(trials.fail_at_each_point(Source::op, lasting) > 2);
  }
}

}  // namespace
}  // namespace xg
