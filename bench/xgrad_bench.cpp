// Times one training step of a workload, or prints its first ten losses, as one line of JSON.
#include <cxxopts.hpp>
#include <iomanip>
#include <iostream>

#include "memory.hpp"
#include "timing.hpp"
#include "workloads.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/device.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/runtime.hpp"

namespace {

using xg::Tensor;
using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

struct Job {
  Step step;
  Tensor first, second;
};

Job training_job(const std::string& workload, bench::Setup& setup) {
  const auto found = bench::models().find(workload);
  if (found == bench::models().end())
    xg::fail("xgrad-bench", "there is no workload called \"", workload, '"');
  const bench::Model model = found->second(setup);
  const auto step = [loss_of = model.loss, adam = xg::Adam(setup.parameters())](const Tensor& x,
                                                                                const Tensor& y) {
    const xg::Graph graph;
    Tensor loss = loss_of(x, y);
    adam.step(graph.grad(loss, adam.parameters()));
    return loss;
  };
  return {step, setup.data("batch.0", model.x), setup.data("batch.1", model.y)};
}

Job scalar_job() {
  const auto step = [](const Tensor& pull, const Tensor& drag) {
    const auto [by_pull, by_drag] = xg::grad<0, 1>(bench::pendulum)(pull, drag);
    return by_pull + by_drag;
  };
  return {step, xg::scalar(9.8), xg::scalar(0.1)};
}

/// A step in some mode, and what there is to say about it.
struct Prepared {
  Step step;
  std::function<xg::CompileReport()> report = [] { return xg::CompileReport(); };
};

Prepared in_mode(const std::string& mode, const Job& job, const xg::CompileOptions& options) {
  const auto with_report = [](const auto& program) {
    return Prepared{program, [program] { return program.report(); }};
  };
  if (mode == "eager") return {job.step};
  if (mode == "compile") return with_report(xg::compile(job.step, options));
  if (mode == "trace") return with_report(xg::trace(options, job.step, job.first, job.second));
  xg::fail("xgrad-bench", "there is no mode called \"", mode, '"');
}

std::map<std::string, xg::Index> parse_sizes(const std::vector<std::string>& settings) {
  std::map<std::string, xg::Index> sizes;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) xg::fail("xgrad-bench", '"', setting, "\" is not SIZE=N");
    cxxopts::values::parse_value(setting.substr(equals + 1), sizes[setting.substr(0, equals)]);
  }
  return sizes;
}

void run(const cxxopts::ParseResult& flags) {
  const auto mode = flags["mode"].as<std::string>();
  const auto workload = flags["workload"].as<std::string>();
  const bool check = flags["check"].as<bool>();
  if (flags.count("threads") != 0) xg::set_threads(flags["threads"].as<int>());

  bench::finish_queued_work = xg::synchronize;
  bench::Setup setup(parse_sizes(flags.unmatched()), flags["load"].as<std::string>(),
                     check ? xg::Mode::eval : xg::Mode::train);
  const Job job = workload == "scalar" ? scalar_job() : training_job(workload, setup);
  for (const auto& [name, size] : setup.unused_sizes())
    xg::fail("xgrad-bench", workload, " has no size called \"", name, '"');

  Prepared prepared;
  const Step& step = prepared.step;
  Tensor loss;
  double first_call = 0;
  const auto start = [&] {
    prepared = in_mode(mode, job, {.time_kernels = flags["report"].as<bool>()});
    loss = step(job.first, job.second);
  };
  const double megabytes = bench::peak_megabytes([&] {
    first_call = bench::seconds_per_call(start);
    for (int i = 0; i < 5 && !check; ++i) step(job.first, job.second);
  });
  if (flags["wait"].as<bool>()) {
    xg::synchronize();
    std::cout << "ready" << std::endl;
    std::cin.get();
  }
  std::cout << std::setprecision(check ? 15 : 5) << R"({"peer": "xgrad-)" << mode << R"(", "workload": ")"
            << workload << R"(", "threads": )" << xg::threads();
  if (check) {
    std::cout << R"(, "losses": [)" << loss.item<double>();
    for (int i = 1; i < 10; ++i) std::cout << ", " << step(job.first, job.second).item<double>();
    std::cout << "]}\n";
  } else {
    const double seconds =
        bench::median_seconds([&] { step(job.first, job.second); }, std::max(flags["rounds"].as<int>(), 1));
    std::cout << R"(, "peak_mb": )" << megabytes << R"(, "first_call_ms": )" << first_call * 1e3
              << R"(, "step_us": )" << seconds * 1e6 << "}\n";
  }
  if (flags["report"].as<bool>()) std::cerr << prepared.report();
}

}  // namespace

int main(int argc, char** argv) try {
  cxxopts::Options options("xgrad-bench", "Times a training step: forward, backward and Adam.");
  options.positional_help("eager|compile|trace WORKLOAD [SIZE=N ...]");
  auto add = options.add_options();
  add("mode", "", cxxopts::value<std::string>());
  add("workload", "", cxxopts::value<std::string>());
  add("threads", "Threads to use", cxxopts::value<int>(), "N");
  add("rounds", "Rounds of about 20 ms to take the median of", cxxopts::value<int>()->default_value("51"),
      "N");
  add("check", "Turn dropout off and print the first ten losses");
  add("load", "Read the parameters and the batch from .npy files",
      cxxopts::value<std::string>()->default_value(""), "DIR");
  add("report", "Time each kernel, and print the program to standard error");
  add("wait", "After warming up, print \"ready\" and wait for standard input");
  add("help", "Print this help");
  options.parse_positional({"mode", "workload"});
  const cxxopts::ParseResult flags = options.parse(argc, argv);
  if (flags.count("help") != 0 || flags.count("workload") == 0) {
    std::cout << options.help();
    return flags.count("help") != 0 ? 0 : 2;
  }
  run(flags);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
