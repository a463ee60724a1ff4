#include "xgrad/dot.hpp"

#include <unordered_map>

#include "io/file.hpp"
#include "io/text.hpp"
#include "io/watching.hpp"
#include "kernels/cpu/cast.hpp"

namespace xg {
namespace {

using namespace detail;

constexpr std::string_view preamble = R"(digraph xgrad {
  node [fontname="sans-serif", fontsize=11, shape=box, style="filled,rounded", fillcolor=white];
  edge [fontname="sans-serif", fontsize=9, color=gray40, fontcolor=gray40, arrowsize=0.7];
)";
constexpr std::string_view forward_style = "fillcolor=aliceblue", gradient_style = "fillcolor=bisque",
                           variable_style = "shape=cylinder, style=filled, fillcolor=honeydew",
                           constant_style = R"(style="dashed,rounded")",
                           mutable_style = "color=red3, fontcolor=red3, penwidth=2, dir=both";

std::string layout_of(const Array& array) {
  std::ostringstream text;
  text << '\n' << array.dtype << ' ' << array.shape;
  return text.str();
}

class Drawing : public Watcher {
 public:
  explicit Drawing(const State& names) {
    for (const auto& [name, variable] : names) {
      std::string& known = names_[variable.id()];
      known += (known.empty() ? "" : "\n") + name;
    }
  }

  void finished(const Op& op, Arrays inputs, Arrays outputs, Arrays written) override {
    std::string label(op.name());
    const Op* rule = io::running_rule();
    if (rule != nullptr) (label += "\nin the gradient of ") += rule->name();
    for (const Array* output : outputs) label += layout_of(*output);
    const std::string call = add_node(label, rule != nullptr ? gradient_style : forward_style);

    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Source source = source_of(node_of(inputs[i]));
      const bool is_mutable = !written.empty() && written[i] != nullptr;
      std::string note = (inputs.size() > 1 ? ' ' + std::to_string(i) : "") + source.output;
      if (is_mutable) note += " mut";
      text_ += "  " + source.node + " -> " + call + attributes(note, is_mutable ? mutable_style : "");
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Node& output = node_of(outputs[i]);
      sources_[&output] = {call, outputs.size() > 1 ? " (output " + std::to_string(i) + ')' : "",
                           handle_to(output)};
    }
  }

  std::string text() const { return std::string(preamble) + text_ + "}\n"; }

 private:
  struct Source {
    std::string node, output{};
    Tensor held{};  ///< So that no later value takes its address.
  };

  static std::string attributes(std::string_view label, std::string_view style) {
    return " [label=" + io::dot_string(label) + (style.empty() ? "" : ", ") + std::string(style) + "];\n";
  }

  std::string add_node(std::string_view label, std::string_view style) {
    std::string id = 'n' + std::to_string(node_count_++);
    text_ += "  " + id + attributes(label, style);
    return id;
  }

  Source source_of(Node& value) {
    if (const auto found = sources_.find(&value); found != sources_.end()) return found->second;
    if (value.variable != 0) {
      std::string& node = variables_[value.variable];
      const std::string& name = names_.try_emplace(value.variable, "Variable").first->second;
      if (node.empty()) node = add_node(name + layout_of(value), variable_style);
      return {node};
    }
    return sources_[&value] = {add_node(constant_label(value), constant_style), "", handle_to(value)};
  }

  static std::string constant_label(const Array& value) {
    if (value.rank() > 0) return "tensor" + layout_of(value);
    double number = 0;
    kernels::cast(value, Array(&number, DType::f64, {}));
    std::ostringstream text;
    text << number << layout_of(value);
    return text.str();
  }

  std::unordered_map<std::uint64_t, std::string> names_, variables_;  // By id: its label, and its node.
  std::unordered_map<const Node*, Source> sources_;
  std::string text_;
  Index node_count_ = 0;
};

}  // namespace

std::string to_dot(const std::function<void()>& f, const State& names) {
  io::require_watchable("to_dot", f);
  Drawing drawing(names);
  f();
  return drawing.text();
}

void save_dot(const std::filesystem::path& path, const std::function<void()>& f, const State& names) {
  io::write_file("save_dot", path, to_dot(f, names));
}

}  // namespace xg
