#include <algorithm>

#include "graph/deferral.hpp"
#include "io/onnx/export/recording.hpp"
#include "io/onnx/export/varying.hpp"
#include "io/onnx/export/writer.hpp"
#include "io/onnx/import/plan.hpp"
#include "xgrad/device.hpp"
#include "xgrad/ops.hpp"

namespace xg {

using namespace io::onnx;

namespace {

constexpr std::string_view op = "save_onnx";
constexpr std::size_t most_lengths = 4;
/// Shorter axes are special: one of length 1 broadcasts, and one of length 2 has nothing in its middle.
constexpr Index shortest_example = 5, usual_length = 7;
constexpr Index farthest_look = 4096;  // In multiples of a length.

OnnxPort port_of(const std::string& name, const Tensor& x) {
  OnnxPort port{name, x.dtype(), std::vector<OnnxPort::Axis>()};
  for (const Index size : x.shape()) port.shape->push_back({size});
  return port;
}

Names names_for(const std::string& kind, const Names& given, std::size_t count) {
  if (!given.empty() && given.size() != count)
    fail(op, "there are ", given.size(), " names for ", count, ' ', kind, 's');
  Names names = given;
  while (names.size() < count) names.push_back(kind + '_' + std::to_string(names.size()));
  return names;
}

void check_names(const io::onnx::Graph& graph) {
  std::set<std::string> taken;
  const auto take = [&](const auto& named) {
    for (const auto& each : named) {
      if (each.name.empty() || !taken.insert(each.name).second)
        fail(op, "the name \"", each.name,
             "\" is empty or taken; give each input, output and weight its own");
    }
  };
  take(graph.inputs);
  take(graph.outputs);
  take(graph.initializers);
  for (const Node& node : graph.nodes) {
    if (node.op != "Identity" && taken.contains(node.outputs[0]))
      fail(op, "the name \"", node.outputs[0], "\" is taken by a node");
  }
}

/// What a function gives for these arguments, in words: the shapes of its results, or an Error's message.
struct Outcome {
  Outcome(const TensorFunction& f, const std::vector<Array>& arguments) {
    try {
      const compiler::Program program = record(f, arguments).program;
      std::vector<Shape> shapes;
      for (const compiler::Id result : program.results) shapes.push_back(program.layout(result).shape);
      text = joined(shapes, ", ");
      has_empty = std::ranges::any_of(program.values,
                                      [](const compiler::Value& value) { return value.layout.size == 0; });
    } catch (const Error& error) {
      text = error.what();
      failed = true;
    }
  }

  std::string text;
  bool failed = false, has_empty = false;
};

class Exporter {
 public:
  Exporter(const SaveOnnxOptions& options, const TensorFunction& f, const detail::Leaves& examples)
      : options_(options),
        f_(f),
        examples_(examples),
        axes_(options.varying.value_or(std::vector<VaryingAxis>())) {
    for (Index i = 0; i < std::ssize(examples) && !options.varying; ++i) {
      if (examples[i].rank() > 0) axes_.push_back({.input = i});
    }
    for (VaryingAxis& axis : axes_) add_axis(axis);
    if (distinct_.size() > most_lengths)
      fail(op, distinct_.size(), " lengths vary, and the limit is ", most_lengths);
  }

  io::onnx::Graph graph() const {
    // An Error at the examples' own sizes has nothing to do with varying.
    const Sample given = sample(given_);
    if (distinct_.empty()) return merge({given}, {});

    Integers longest = given_;
    std::ranges::replace_if(longest, [](Index length) { return length < shortest_example; }, usual_length);
    std::vector<Integers> lengths = fitting_lengths(longest);
    lengths.push_back(longest);
    for (Index& length : lengths.back()) length -= 2;
    std::vector<Sample> samples;
    for (const Integers& each : lengths) samples.push_back(each == given_ ? given : required_sample(each));
    if (longest != given_ && std::ranges::min(given_) > 1) samples.push_back(given);
    // A slice whose bound lies beyond its axis looks like one with no bound, until the axis is longer.
    const Index overshoot =
        std::min(std::ranges::max(samples, {}, &Sample::overshoot).overshoot, farthest_look);
    for (const Index times : std::set<Index>{2, std::max<Index>(2 * overshoot, 2)}) {
      for (std::size_t i = 0; i < longest.size(); ++i) {
        Integers longer = longest;
        longer[i] = (times * longer[i]) + 3;
        try {
          samples.push_back(sample(longer));
        } catch (const Error&) {
          // The function has a limit, such as the length of a table of positions. The model will have it too.
        }
      }
    }
    io::onnx::Graph merged = merge(samples, distinct_);
    check_short_axes(merged, longest);
    return merged;
  }

 private:
  void add_axis(VaryingAxis& axis) {
    const bool has_input = axis.input >= 0 && axis.input < std::ssize(examples_);
    const Index rank = has_input ? examples_[axis.input].rank() : 0;
    if (axis.axis < -rank || axis.axis >= rank || axis.name.empty())
      fail(op, "axis ", axis.axis, " of input ", axis.input,
           " is to vary, but does not exist or has no name");
    if (axis.axis < 0) axis.axis += rank;
    const auto is_same = [&](const VaryingAxis& other) {
      return other.input == axis.input && other.axis == axis.axis;
    };
    if (std::any_of(axes_.data(), &axis, is_same))
      fail(op, "axis ", axis.axis, " of input ", axis.input, " is listed twice");
    const Index length = examples_[axis.input].size(axis.axis);
    if (number_of(axis) == distinct_.size()) {
      distinct_.push_back(axis);
      given_.push_back(length);
    } else if (given_[number_of(axis)] != length) {
      fail(op, "axes of lengths ", given_[number_of(axis)], " and ", length, " are both \"", axis.name,
           "\"; list those that vary in `varying`");
    }
  }
  std::size_t number_of(const VaryingAxis& axis) const {
    return std::ranges::find(distinct_, axis.name, &VaryingAxis::name) - distinct_.begin();
  }

  std::vector<Array> layouts_at(const Integers& lengths) const {
    std::vector<Array> layouts;
    for (Index input = 0; input < std::ssize(examples_); ++input) {
      Shape shape = examples_[input].shape();
      for (const VaryingAxis& axis : axes_) {
        if (axis.input == input) shape[axis.axis] = lengths[number_of(axis)];
      }
      layouts.emplace_back(nullptr, examples_[input].dtype(), shape);
    }
    return layouts;
  }

  /// Inputs of these lengths: numbers that suit any function, and the examples' own integers.
  detail::Leaves inputs_at(const Integers& lengths) const {
    const Generator generator(0);
    detail::Leaves inputs;
    for (const Array& layout : layouts_at(lengths)) {
      Tensor input = examples_[inputs.size()];
      if (is_differentiable(layout.dtype)) input = uniform(0.1, 0.9, layout.shape, layout.dtype, generator);
      for (Index axis = 0; axis < input.rank(); ++axis) {
        if (input.size(axis) != layout.shape[axis])
          input = take(input, remainder(arange(layout.shape[axis]), input.size(axis)), axis);
      }
      inputs.push_back(input);
    }
    return inputs;
  }

  /// Whether their elements differ by far more than rounding. Inputs that are refused show nothing.
  bool differ(const TensorFunction& saved, const Integers& lengths) const try {
    const OnDevice portable(Device::cpu);
    const detail::Leaves inputs = inputs_at(lengths);
    return !std::ranges::equal(f_(inputs), saved(inputs), [](const Tensor& a, const Tensor& b) {
      const Tensor x = cast(a, DType::f64);
      const Tensor y = cast(b, DType::f64);
      return x.size() == 0 || !any(abs(x - y) > 1e-3 + (1e-2 * max(abs(x)))).item<bool>();
    });
  } catch (const Error&) {
    return false;
  }

  /// On short axes ops take shortcuts, so recordings cannot be matched. The results still can be.
  void check_short_axes(const io::onnx::Graph& graph, const Integers& longest) const {
    const PlannedModel model = make_plan(graph, {}, {});
    const auto saved = [&](const detail::Leaves& inputs) {
      Values frame = model.frame;
      Values arguments;
      for (const Tensor& input : inputs) arguments.emplace_back(input, input.dtype());
      detail::Leaves results;
      for (const Value& result : model.plan.run(frame, exported_opset, arguments))
        results.push_back(result.tensor);
      return results;
    };
    for (std::size_t i = 0; i < longest.size(); ++i) {
      for (const Index length : {1, 2}) {
        Integers lengths = longest;
        lengths[i] = length;
        const Outcome expected(f_, layouts_at(lengths));
        const Outcome got(saved, layouts_at(lengths));
        if (!expected.failed && expected.text == got.text && differ(saved, lengths)) {
          fail(op, '"', distinct_[i].name, "\" cannot vary, since at length ", length,
               " the model would give other values than the function; fix the sizes with an empty `varying`");
        }
        // A model that fails on an empty tensor, or only in xgrad, is still of use, and misleads nobody.
        const bool is_excused = got.failed && (expected.has_empty || got.text.contains("does not support"));
        if (expected.failed || expected.text == got.text || is_excused) continue;
        fail(op, '"', distinct_[i].name, "\" cannot vary, since at length ", length,
             " the function gives shapes ", expected.text, " and the model would give ", got.text,
             "; if it calls squeeze, name the axes");
      }
    }
  }

  Sample sample(const Integers& lengths) const {
    const Names input_names = names_for("input", options_.inputs, examples_.size());
    Terms arguments;
    for (const Array& layout : layouts_at(lengths))
      arguments.push_back({input_names[arguments.size()], layout});

    std::vector<OnnxPort> inputs, outputs;
    const auto with_ports = [&](const detail::Leaves& given) {
      detail::Leaves results = f_(given);
      if (results.empty()) fail(op, "the function returns no Tensor");
      const Names output_names = names_for("output", options_.outputs, results.size());
      std::ranges::transform(input_names, given, std::back_inserter(inputs), port_of);
      std::ranges::transform(output_names, results, std::back_inserter(outputs), port_of);
      return results;
    };
    Writer writer(options_.weights);
    const Names results = writer.write(with_ports, arguments);
    Sample written{lengths, writer.finish(std::move(inputs), std::move(outputs), results), writer.overshoot};
    check_names(written.graph);
    return written;
  }

  Sample required_sample(const Integers& lengths) const {
    try {
      return sample(lengths);
    } catch (const Error& error) {
      fail(op, "the function fails when the varying axes have lengths ", Shape(lengths),
           "; list only those that may vary in `varying`: ", error.what());
    }
  }

  const SaveOnnxOptions& options_;
  const TensorFunction& f_;
  const detail::Leaves& examples_;
  std::vector<VaryingAxis> axes_, distinct_;
  Integers given_;  // By distinct axis: its length in the examples.
};

}  // namespace

void detail::save_onnx(const std::filesystem::path& path, const SaveOnnxOptions& options,
                       const TensorFunction& f, const Leaves& examples) {
  if (Deferral::innermost() != nullptr) fail(op, "it cannot be called inside vmap, compile or trace");
  const PausedGraphs paused;
  const io::onnx::Graph graph = Exporter(options, f, examples).graph();

  std::vector<Tensor> elements;
  for (const Initializer& stored : graph.initializers) elements.push_back(stored.value);
  write_model(path, outline_of(graph, exported_opset), elements);
}

}  // namespace xg
