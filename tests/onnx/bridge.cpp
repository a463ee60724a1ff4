// xgrad's side of against_python.py. Tensors cross in safetensors files.
//
//   run MODEL IN OUT   The outputs. If IN has a "cotangent" for the first, also each parameter and its
//   gradient. time MODEL IN      Prints the seconds that a compiled forward pass takes. resave MODEL OUT
//   Loads a model and saves it. export FOLDER      Saves the workloads and the table of ops, each with its
//   results at several sizes.
#include <iostream>

#include "../../bench/timing.hpp"
#include "../../bench/workloads.hpp"
#include "table_models.hpp"
#include "xgrad/compile.hpp"

namespace {

namespace fs = std::filesystem;
using namespace xg;
using table::Tensors;

void run(const OnnxModel& model, NamedTensors inputs, const fs::path& out) {
  const auto cotangent = inputs.extract("cotangent");
  const Graph graph;
  NamedTensors results = model.run_by_name(inputs);
  if (cotangent) {
    const Gradients gradients =
        graph.grad(sum(results.at(model.outputs()[0].name) * cotangent.mapped()), model.parameters());
    for (const auto& [name, variable, role] : model.scope().entries()) {
      if (role != nn::Scope::Role::parameter) continue;
      results["parameter " + name] = variable;
      results["gradient " + name] = gradients[variable];
    }
  }
  save_safetensors(out, results);
}

void save_case(const fs::path& path, const Tensors& inputs, const Tensors& outputs) {
  NamedTensors all;
  for (std::size_t i = 0; i < inputs.size(); ++i) all["input_" + std::to_string(i)] = inputs[i];
  for (std::size_t i = 0; i < outputs.size(); ++i) all["output_" + std::to_string(i)] = outputs[i];
  save_safetensors(path, all);
}

void export_workloads(const fs::path& folder) {
  for (const auto& [name, make] : bench::models()) {
    fs::create_directories(folder / name);
    bench::Setup setup({}, {}, Mode::eval);
    const bench::Model model = make(setup);
    const Index batch_axis = name == "lstm" || name == "gru" ? 1 : 0;
    save_onnx(folder / name / "model.onnx", {.varying = {{{0, batch_axis}, {1, 0}}}}, model.loss, model.x,
              model.y);
    // A batch of one is not averaged with anything.
    for (const Index batch : {1, 3, 50}) {
      bench::Setup other({{"batch", batch}}, {}, Mode::eval);
      const bench::Model data = make(other);
      save_case(folder / name / std::to_string(batch), {data.x, data.y}, {model.loss(data.x, data.y)});
    }
  }
}

void export_table(const fs::path& folder) {
  for (const table::TableModel& model : table::table_models()) {
    const fs::path place = folder / model.name();
    fs::create_directories(place);
    try {
      model.save(place / "model.onnx", DType::f32);
    } catch (const Error&) {
      continue;  // export.cpp checks which are refused.
    }
    for (const Index rows : {1, 11}) {
      const Tensors inputs = inputs_of(model.entry, rows, DType::f32);
      save_case(place / std::to_string(rows), inputs, model(inputs));
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv, argv + argc);
  if (args.at(1) == "export") {
    export_workloads(fs::path(args.at(2)) / "workloads");
    export_table(fs::path(args.at(2)) / "ops");
    return 0;
  }
  const OnnxModel model = load_onnx(args.at(2));
  if (args[1] == "resave") {
    model.save(args.at(3));
    return 0;
  }
  const NamedTensors inputs = load_safetensors(args.at(3)).tensors;
  if (args[1] == "run") {
    run(model, inputs, args.at(4));
  } else {
    const auto forward = compile([&] { return model.run_by_name(inputs); });
    std::cout << bench::median_seconds(forward, 21) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
