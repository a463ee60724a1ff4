// A training run that resumes from its checkpoint, for kills.py. Usage: run CHECKPOINT METRICS STEPS
// Before each step it prints the step's number and waits for a byte of input, or for the input's end.
#include <iostream>

#include "xgrad/io.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/training.hpp"
#include "xgrad/transforms.hpp"

int main(int count, char** arguments) try {
  using namespace xg;
  if (count != 4) fail("run", "give a checkpoint, a CSV file and a number of steps");
  const std::filesystem::path checkpoint = arguments[1];
  const Index steps = std::stol(arguments[3]);

  BatchStream batches(Dataset<2>{randn({100, 64}), randint(0, 10, {100})}, {.size = 16, .seed = 3});
  const nn::Scope scope;
  const nn::Linear hidden(scope / "hidden", 64, 256), out(scope / "out", 256, 10);
  const AdamW optimizer(scope.parameters(), {.learning_rate = 0.01});
  const Schedule schedule(optimizer, warm_up(10, cosine_decay(steps)));
  const State state{{"model", scope},
                    {"optimizer", optimizer},
                    {"schedule", schedule},
                    {"data", batches},
                    {"random", default_generator()}};
  if (exists(checkpoint)) load_checkpoint(checkpoint, state);
  Metrics metrics(arguments[2], {"loss", "rate"}, {.resume_at = schedule.steps_taken()});

  const auto train = compile([&](const Tensor& x, const Tensor& labels) {
    const auto loss_of = [&] { return cross_entropy(out(dropout(relu(hidden(x)), 0.2)), labels); };
    const auto [loss, gradients] = value_and_grad(loss_of, optimizer.parameters())();
    optimizer.step(gradients);
    schedule.step();
    return loss;
  });
  for (Index step = schedule.steps_taken(); step < steps; ++step) {
    std::cout << step << std::endl;
    std::cin.get();
    const auto [x, labels] = batches.next();
    metrics.log(step, {{"loss", train(x, labels)}, {"rate", optimizer.learning_rate()}});
    if (step % 3 == 2) save_checkpoint(checkpoint, state);
  }
} catch (const xg::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
