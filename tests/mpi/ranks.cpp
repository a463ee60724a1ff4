// jobs.py starts each case as a job of its own, since a process can start MPI only once.
#include <mpi.h>

#include <csignal>

#include "support.hpp"
#include "xgrad/mpi.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/profile.hpp"
#include "xgrad/training.hpp"
#include "xgrad/transforms.hpp"

namespace xg {
namespace {

struct Learner {
  nn::Scope scope{DType::f64};
  nn::Linear hidden{scope / "hidden", 3, 8}, out{scope / "out", 8, 1};
  // Unlike Adam, it shows a gradient that is off by a factor.
  Sgd sgd{scope.parameters(), {.learning_rate = 0.1, .momentum = 0.9}};

  auto loss_and_gradients(const Tensor& x, const Tensor& y) const {
    return value_and_grad([&] { return mse_loss(out(tanh(hidden(x))), y); }, sgd.parameters())();
  }
};

double distance(const Tensor& a, const Tensor& b) { return number(sum(abs(a - b))); }

enum class Way : std::uint8_t { eager, compiled, traced };

/// The last batch of an epoch has `rows` % 8 rows, which leaves shards uneven or empty.
void check_against_one_process(const mpi::World& world, Way way, Index rows) {
  CAPTURE(way);
  CAPTURE(rows);
  seed(0);
  const Learner alone;
  const Dataset<2> data{randn({rows, 3}, DType::f64), randn({rows, 1}, DType::f64)};
  seed(world.rank());
  const Learner shared;
  world.broadcast(shared.scope.state());

  const auto step = [&](const Tensor& x, const Tensor& y) {
    const auto [own_x, own_y] = world.shard(Dataset<2>{x, y});
    const auto [loss, gradients] = shared.loss_and_gradients(own_x, own_y);
    const auto weight = static_cast<double>(own_x.size(0));
    shared.sgd.step(world.average(gradients, weight));
    return world.average(loss, weight);
  };
  const auto compiled = compile(step);
  const auto traced = trace(step, zeros({8, 3}, DType::f64), zeros({8, 1}, DType::f64));
  for (Index epoch = 0; epoch < 5; ++epoch) {
    for (const auto& [x, y] : Batches(data, {.size = 8}, epoch)) {
      const auto [loss, gradients] = alone.loss_and_gradients(x, y);
      alone.sgd.step(gradients);
      const Tensor shared_loss = way == Way::eager      ? step(x, y)
                                 : way == Way::compiled ? compiled(x, y)
                                                        : traced(x, y);
      CHECK(distance(shared_loss, loss) < 1e-12);
    }
  }
  if (way == Way::compiled) CHECK(compiled.report().programs > 0);
  for (const auto& [name, variable] : shared.scope.state()) {
    CHECK(distance(variable, alone.scope.state()[name]) < 1e-12);
    const Variable first_ranks = variable.clone();
    world.broadcast({name, first_ranks});
    CHECK(numbers(variable) == numbers(first_ranks));
  }
}

TEST_CASE("training") {
  const mpi::World world;
  REQUIRE(world.size() > 1);
  for (const Way way : {Way::eager, Way::compiled}) {
    for (const Index rows : {17, 21}) check_against_one_process(world, way, rows);
  }
  check_against_one_process(world, Way::traced, 16);
}

TEST_CASE("collectives") {
  const mpi::World world;
  REQUIRE(world.size() == 2);
  const int rank = world.rank();

  const Variable count(scalar(Index{rank})), half(full({3}, rank, DType::f16));
  const Tensor before = count;
  world.broadcast({{"count", count}, {"tied", count}, {"half", half}}, 1);
  CHECK(number(count) == 1);
  CHECK(numbers(half) == Numbers{1, 1, 1});
  CHECK(number(before) == rank);

  const Variable narrow(zeros({2, 2})), wide(scalar(0.0));
  Gradients gradients;
  gradients.set(narrow, transpose(reshape(tensor({1.0F, 2.0F, 3.0F, 4.0F}), {2, 2}) * (rank + 1)));
  gradients.set(wide, scalar(1 + (0x1p-40 * rank)));
  const Profile calls = profile([&] { gradients = world.average(gradients); });
  CHECK(calls.calls.size() == 1);
  CHECK(numbers(gradients[narrow]) == Numbers{1.5, 4.5, 3, 6});
  CHECK(gradients[narrow].dtype() == DType::f32);
  CHECK(number(gradients[wide]) == 1 + 0x1p-41);
  CHECK(numbers(world.shard(arange(5))) == (rank == 0 ? Numbers{0, 1, 2} : Numbers{3, 4}));

  // One rank compiles and the other does not, so a call that was dropped or merged would be out of step.
  const auto unused = [&](double weight) {
    const Tensor x = scalar(4.0 * rank);
    world.average(x);
    world.barrier();
    world.average(x);
    world.broadcast({"count", count});
    return world.average(x, weight);
  };
  const auto compiled = compile(unused);
  for (const double weight : {1.0, 3.0, 7.0})
    CHECK(number(rank == 0 ? compiled(weight) : unused(1)) == 4 / (1 + weight));

  CHECK_FAILS("not making the same call", world.average(ones({1 + rank})));
  CHECK_FAILS("not making the same call", world.broadcast({"count", count}, rank));
  CHECK_FAILS("not making the same call", world.broadcast({rank == 0 ? "a" : "b", count}));
  CHECK_FAILS("not making the same call", rank == 0 ? world.barrier() : (void)world.average(wide));
  CHECK_FAILS("every rank has weight 0", world.average(wide, 0));
  CHECK_FAILS("must be 0 or more", world.average(wide, -1));
  CHECK_FAILS("cast it first", world.average(count));
  CHECK_FAILS("the ranks are 0 to 1", world.broadcast({}, 2));
  CHECK_FAILS("no rows", world.shard(wide));
  CHECK(number(world.average(scalar(1.0 * rank))) == 0.5);
}

TEST_CASE("alone") {
  {
    const mpi::World world;
    CHECK(world.size() == 1);
    CHECK(numbers(world.average(world.shard(tensor({1.0, 2.0})), 4)) == Numbers{1, 2});
  }
  CHECK_FAILS("cannot start again", mpi::World());
}

TEST_CASE("the program starts MPI") {
  MPI_Init(nullptr, nullptr);
  // Only rank 1 throws. Rank 0 must hear of it, or it would never come to the program's next call.
  const auto diverge = [] {
    const mpi::World world;
    if (world.rank() == 1) fail("test", "rank 1 has left");
    world.barrier();
  };
  CHECK_FAILS("rank 1 has left", diverge());
  CHECK(number(mpi::World().average(scalar(2.0))) == 2);
  CHECK(MPI_Finalize() == MPI_SUCCESS);
}

/// Rank 1 does `fault` and returns, while rank 0 goes on to wait for it.
template <class Fault>
void fail_midway(const Fault& fault) {
  const mpi::World world;
  world.barrier();
  if (world.rank() == 1) return fault();
  compile([&] { return world.average(scalar(1.0)); })();
}

TEST_CASE("a rank throws") {
  fail_midway([] { fail("test", "rank 1 has bad data"); });
}
TEST_CASE("a rank returns") {
  fail_midway([] {});
}
TEST_CASE("a rank is killed") {
  fail_midway([] { std::raise(SIGKILL); });
}

}  // namespace
}  // namespace xg
