// A small transformer learns to continue a text, byte by byte. A run that is stopped can be resumed.
#include <cmath>
#include <filesystem>
#include <set>

#include "example.hpp"
#include "files.hpp"
#include "xgrad/checkpoints.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/training.hpp"

namespace {

namespace fs = std::filesystem;
namespace nn = xg::nn;
using xg::all, xg::Index, xg::range, xg::Tensor;

constexpr Index symbols = 256, context = 64, width = 96, heads = 4;

Tensor small_normal(const xg::Shape& shape, xg::DType dtype) { return 0.02 * randn(shape, dtype); }

struct Gpt {
  nn::Scope s{};
  nn::Embedding tokens{s / "tokens", symbols, width, {.init = small_normal}};
  nn::Embedding positions{s / "positions", context, width, {.init = small_normal}};
  std::array<nn::TransformerBlock, 3> blocks{block(0), block(1), block(2)};
  nn::LayerNorm norm{s / "norm", width};
  nn::Linear out{s / "out", width, symbols, {.tied_weight = tokens.weight}};

  nn::TransformerBlock block(Index i) const {
    return {s / "blocks" / i,
            width,
            heads,
            {.feedforward = 4 * width, .dropout = 0, .batch_first = true, .norm_first = true}};
  }
  /// After each byte of `text` (batch, steps), the logits of the next.
  Tensor operator()(const Tensor& text, nn::Mode mode) const {
    Tensor x = tokens(text) + positions.weight(range(0, text.size(1)));
    for (const nn::TransformerBlock& next : blocks) x = next(x, mode, {.causal = true});
    return out(norm(x));
  }
  Tensor loss(const Tensor& rows, nn::Mode mode) const {
    return cross_entropy(flatten((*this)(rows(all, range(0, -1)), mode), 0, 1),
                         flatten(rows(all, range(1, {}))));
  }
};

/// A file, or all the files below a folder, cut into rows.
Tensor read_rows(const fs::path& source) {
  std::set<fs::path> paths{source};
  if (is_directory(source)) paths = {fs::recursive_directory_iterator(source), {}};
  std::vector<Index> text;
  for (const fs::path& path : paths) {
    if (!is_directory(path)) std::ranges::copy(read_bytes(path), std::back_inserter(text));
  }
  const Index rows = std::ssize(text) / (context + 1);
  if (rows < 10) xg::fail("char_gpt", source, " has ", text.size(), " bytes; it needs ", 10 * (context + 1));
  text.resize(rows * (context + 1));
  return xg::adopt(std::move(text), {rows, context + 1});
}

std::string sample(const Gpt& gpt, std::string text, Index count, double temperature) {
  for (Index i = 0; i < count; ++i) {
    const Tensor bytes = xg::tensor(xg::Array(text.data(), xg::DType::u8, {1, std::ssize(text)}));
    const Tensor logits = gpt(bytes(all, range(-context, {})), nn::Mode::eval)(0, -1);
    text += static_cast<char>(categorical(logits / temperature).item<int>());
  }
  return text;
}

void run(const Flags& flags) {
  const auto prompt = flags["prompt"].as<std::string>();
  const auto temperature = flags["temperature"].as<double>();
  if (prompt.empty() || !(temperature > 0))
    xg::fail("char_gpt", "it needs a prompt, and a temperature above 0");
  const auto [train, test] = xg::train_test_split(xg::Dataset<1>{read_rows(flags["data"].as<std::string>())},
                                                  {.test_fraction = 0.05});
  const auto steps = flags["steps"].as<Index>();
  const auto path = flags["checkpoint"].as<std::string>();

  const Gpt gpt;
  const xg::AdamW adam(gpt.s.parameters(), {.learning_rate = 0.004, .beta2 = 0.99});
  const xg::Schedule schedule(adam, xg::warm_up(1 + (steps / 20), xg::cosine_decay(steps)));
  xg::BatchStream batches(train, {.size = 16, .seed = flags["seed"].as<std::uint64_t>()});
  const xg::State state{{"model", gpt.s},
                        {"optimizer", adam},
                        {"schedule", schedule},
                        {"data", batches},
                        {"random", xg::default_generator()}};
  if (flags["resume"].as<bool>()) load_checkpoint(path, state);

  const auto step = xg::compile([&](const Tensor& rows) {
    const xg::Graph graph;
    Tensor loss = gpt.loss(rows, nn::Mode::train);
    adam.step(clip_by_norm(graph.grad(loss, adam.parameters()), 1));
    schedule.step();
    return loss;
  });
  while (schedule.steps_taken() < steps) {
    const Index taken = schedule.steps_taken();
    const Index count = std::min<Index>(steps - taken, 1 + (steps / 10));
    xg::Progress progress("to step " + std::to_string(taken + count), count);
    for (Index i = 0; i < count; ++i) progress.update(step(batches.next()[0]));
    save_checkpoint(path, state);
  }

  std::cout << sample(gpt, prompt, flags["length"].as<Index>(), temperature) << '\n';
  Tensor total = xg::scalar(0.0);
  for (const auto& [rows] : xg::Batches(test)) total += gpt.loss(rows, nn::Mode::eval) * rows.size(0);
  print_score("test bits per character", (total / test[0].size(0) / std::log(2)).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{
      "char_gpt",
      "Trains a transformer on a text, by default xgrad's source, and writes more of it.",
      {flag<std::string>("data", "A text file, or a folder of them", SOURCE_FOLDER),
       flag<Index>("steps", "Steps in the whole run", "3000"),
       flag<std::string>("checkpoint", "Where to save, ten times in a run", "char_gpt.safetensors"),
       flag<bool>("resume", "Go on from the checkpoint, with the same --data and --steps", "false"),
       flag<std::string>("prompt", "The text to continue", "Tensor "),
       flag<Index>("length", "Characters to write", "500"),
       flag<double>("temperature", "Lower is more cautious", "0.8")},
      run};
  return example.main(argc, argv);
}
