#include "io/onnx/export/varying.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/common.hpp"

namespace xg::io::onnx {
namespace {

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (a.size() == 0 || &a.array() == &b.array()) return true;
  return std::memcmp(contiguous(a).array().data, contiguous(b).array().data, a.array().bytes()) == 0;
}

bool same_attribute(const Attributes::value_type& a, const Attributes::value_type& b) {
  const auto same = []<class A, class B>(const A& x, const B& y) {
    if constexpr (std::is_same_v<A, B> && !std::is_same_v<A, Tensor>) return x == y;
    return false;
  };
  return a.first == b.first && std::visit(same, a.second, b.second);
}

bool same_node(const Node& a, const Node& b) {
  if (a.op != b.op || a.inputs != b.inputs || a.outputs != b.outputs) return false;
  return a.op == "Constant" || std::ranges::equal(a.attributes, b.attributes, same_attribute);
}

bool is_steady(const Integers& by_sample) {
  return std::ranges::count(by_sample, by_sample[0]) == std::ssize(by_sample);
}

/// By the set of lengths that each multiplies.
using Coefficients = Integers;

class Merger {
 public:
  Merger(const std::vector<Sample>& samples, const std::vector<VaryingAxis>& axes)
      : samples_(samples),
        axes_(axes),
        first_(samples[0].graph),
        merged_{first_.inputs, first_.outputs, first_.initializers, {}} {}

  Graph merge() {
    for (const Sample& sample : samples_) check_structure(sample);
    for (const Node& node : first_.nodes) {
      for (const std::string& input : node.inputs) readers_.try_emplace(input, node.op);
    }
    for (position_ = 0; position_ < first_.nodes.size(); ++position_) {
      const Node& node = first_.nodes[position_];
      if (node.op == "Constant") {
        renamed_[node.outputs[0]] = merged_constant(node);
        continue;
      }
      for (std::string& input : merged_.nodes.emplace_back(node).inputs) {
        if (renamed_.contains(input)) input = renamed_[input];
      }
    }
    name_axes(&Graph::inputs);
    name_axes(&Graph::outputs);
    return std::move(merged_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    Names names;
    for (const VaryingAxis& axis : axes_) names.push_back('"' + axis.name + '"');
    fail("save_onnx", joined(names, " and "), " cannot vary, since ", parts...,
         "; fix the sizes with an empty `varying`");
  }
  [[noreturn]] void refuse_constant() const {
    refuse("a constant that ", readers_.at(first_.nodes[position_].outputs[0]),
           " reads changes with the sizes, and not in a linear way");
  }

  void check_structure(const Sample& sample) const {
    const auto [ours, theirs] = std::ranges::mismatch(first_.nodes, sample.graph.nodes, same_node);
    if (ours != first_.nodes.end() || theirs != sample.graph.nodes.end()) {
      const auto named =
          std::find_if(ours, first_.nodes.end(), [](const Node& node) { return node.op != "Constant"; });
      refuse("the function makes other calls at lengths ", Shape(sample.lengths), " than at ",
             Shape(samples_[0].lengths), ", from its ", named == first_.nodes.end() ? "end" : named->op,
             " on");
    }
    if (!std::ranges::equal(first_.initializers, sample.graph.initializers, same_elements,
                            &Initializer::value, &Initializer::value))
      refuse("the function reads other Variables at lengths ", Shape(sample.lengths));
  }

  template <class Of>
  Integers by_sample(const Of& of) const {
    Integers values;
    for (const Sample& sample : samples_) values.push_back(of(sample));
    return values;
  }
  const Tensor& tensor_in(const Sample& sample, const char* attribute = "value") const {
    return std::get<Tensor>(sample.graph.nodes[position_].attributes.at(attribute));
  }

  /// Nothing, if the values are not linear in each length.
  std::optional<Coefficients> fit(const Integers& values) const {
    Coefficients terms(values.begin(), values.begin() + (1 << axes_.size()));
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      for (std::size_t with = 0; with < terms.size(); ++with) {
        const std::size_t without = with & ~(1U << axis);
        if (with == without) continue;
        terms[with] -= terms[without];
        terms[without] -= terms[with] * samples_[0].lengths[axis];
      }
    }
    const auto predicted = [&](const Sample& sample) {
      Index total = 0;
      for (std::size_t set = 0; set < terms.size(); ++set) {
        Index term = terms[set];
        for (std::size_t axis = 0; axis < axes_.size(); ++axis)
          term *= (set >> axis & 1) != 0 ? sample.lengths[axis] : 1;
        total += term;
      }
      return total;
    };
    return by_sample(predicted) == values ? std::optional(terms) : std::nullopt;
  }

  /// The arithmetic on sizes is written once, however many nodes need it.
  std::string add(std::string op, Names inputs, Attributes attributes = {}) {
    Node node{std::move(op), std::move(inputs), {}, std::move(attributes)};
    const auto is_same = [&](const Node& other) {
      return other.op == node.op && other.inputs == node.inputs &&
             std::ranges::equal(other.attributes, node.attributes, same_attribute);
    };
    if (const auto found = std::ranges::find_if(added_, is_same); found != added_.end())
      return found->outputs[0];
    node.outputs = {"/size_" + std::to_string(added_.size())};
    added_.push_back(node);
    merged_.nodes.push_back(node);
    return node.outputs[0];
  }
  std::string list(const Integers& values) { return add("Constant", {}, {{"value_ints", values}}); }

  /// A list of one number.
  std::string computed(const Integers& values) {
    const std::optional<Coefficients> terms = fit(values);
    if (!terms) refuse_constant();
    std::string total;
    for (std::size_t set = 0; set < terms->size(); ++set) {
      if ((*terms)[set] == 0) continue;
      std::string term = (*terms)[set] == 1 && set != 0 ? "" : list({(*terms)[set]});
      for (std::size_t i = 0; i < axes_.size(); ++i) {
        if ((set >> i & 1) == 0) continue;
        const std::string length = add("Shape", {first_.inputs[axes_[i].input].name},
                                       {{"start", axes_[i].axis}, {"end", axes_[i].axis + 1}});
        term = term.empty() ? length : add("Mul", {term, length});
      }
      total = total.empty() ? term : add("Add", {total, term});
    }
    return total.empty() ? list({0}) : total;
  }
  std::string computed_list(const std::vector<Integers>& elements) {
    Integers steady;
    for (const Integers& element : elements) steady.push_back(element[0]);
    if (std::ranges::all_of(elements, is_steady)) return list(steady);
    Names parts;
    for (const Integers& element : elements) parts.push_back(computed(element));
    return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", Index{0}}});
  }
  std::string computed_number(const Integers& values) { return add("Squeeze", {computed(values)}); }

  Integers whole_numbers(const Tensor& x) const {
    const Tensor whole = cast(x, DType::i64);
    if (!same_elements(cast(whole, x.dtype()), x)) refuse_constant();
    return whole.to_vector<Index>();
  }

  /// A constant of one shape, such as a list of sizes.
  std::string by_element(const Node& node) {
    const Tensor& value = tensor_in(samples_[0]);
    if (value.size() > 2 * max_rank) refuse_constant();
    std::vector<Integers> elements;
    for (Index i = 0; i < value.size(); ++i) {
      elements.push_back(
          by_sample([&](const Sample& sample) { return whole_numbers(tensor_in(sample))[i]; }));
      if (is_steady(elements.back()) || !node.attributes.contains("alternatives")) continue;
      const Integers others = by_sample(
          [&](const Sample& sample) { return whole_numbers(tensor_in(sample, "alternatives"))[i]; });
      if (is_steady(others)) elements.back() = others;
    }
    if (node.attributes.contains("alternatives") && readers_.at(node.outputs[0]) == "Reshape") {
      // Reshape works one size out by itself.
      auto left = std::ranges::find_if(elements, [&](const Integers& element) { return !fit(element); });
      if (left == elements.end()) left = std::ranges::find_if_not(elements, is_steady);
      if (left != elements.end()) left->assign(samples_.size(), -1);
    }
    const std::string flat = computed_list(elements);
    if (value.rank() == 0) return add("Squeeze", {flat});
    return value.rank() == 1 ? flat
                             : add("Reshape", {flat, list({value.shape().begin(), value.shape().end()})});
  }

  std::string computed_shape() {
    std::vector<Integers> extents;
    for (Index axis = 0; axis < tensor_in(samples_[0]).rank(); ++axis)
      extents.push_back(by_sample([&](const Sample& sample) { return tensor_in(sample).size(axis); }));
    return computed_list(extents);
  }

  /// The only element that the constant has in any sample, or an empty Tensor.
  Tensor repeated_element() const {
    const Tensor element = reshape(slice(flatten(tensor_in(samples_[0])), 0, 0, 1), {});
    const auto repeats = [&](const Sample& sample) {
      return same_elements(broadcast_to(element, tensor_in(sample).shape()), tensor_in(sample));
    };
    return std::ranges::all_of(samples_, repeats) ? element : Tensor();
  }

  /// A constant whose elements count in even steps, as those of `arange` do.
  std::string counted() {
    Integers starts, steps, limits;
    for (const Sample& sample : samples_) {
      const Integers elements = whole_numbers(tensor_in(sample));
      const Index step = elements.size() > 1 ? elements[1] - elements[0] : 1;
      if (step == 0 || std::ranges::adjacent_find(
                           elements, [&](Index a, Index b) { return b - a != step; }) != elements.end())
        refuse_constant();
      starts.push_back(elements[0]);
      steps.push_back(step);
      limits.push_back(elements.back() + step);
    }
    const std::string flat =
        add("Range", {computed_number(starts), computed_number(limits), computed_number(steps)});
    return tensor_in(samples_[0]).rank() == 1 ? flat : add("Reshape", {flat, computed_shape()});
  }

  /// A float such as `1 / sqrt(steps)`, or an empty name.
  std::string power_of_size() {
    const DType dtype = tensor_in(samples_[0]).dtype();
    for (const double exponent : {-1.0, 0.5, -0.5}) {
      const Integers sizes = by_sample([&](const Sample& sample) {
        const double size = std::pow(tensor_in(sample).item<double>(), 1 / exponent);
        const bool is_whole =
            size < 0x1p40 && std::abs(size - std::round(size)) <= (dtype == DType::f32 ? 3e-7 : 1e-15) * size;
        return is_whole ? std::llround(size) : 0;
      });
      if (std::ranges::contains(sizes, 0) || is_steady(sizes) || !fit(sizes)) continue;
      return add("Pow", {converted(computed_number(sizes), DType::f64),
                         add("Constant", {}, {{"value", scalar(exponent)}})});
    }
    return "";
  }

  std::string converted(const std::string& x, DType dtype) {
    return add("Cast", {x}, {{"to", code_of(dtype)}});
  }

  std::string merged_constant(const Node& node) {
    const Tensor& value = tensor_in(samples_[0]);
    const auto in_all = [&](const auto& holds) {
      return std::ranges::all_of(samples_, [&](const Sample& sample) { return holds(tensor_in(sample)); });
    };
    if (in_all([&](const Tensor& x) { return same_elements(x, value); })) {
      merged_.nodes.push_back({"Constant", {}, node.outputs, {{"value", value}}});
      return node.outputs[0];
    }
    if (!in_all([&](const Tensor& x) {
          return x.size() > 0 && x.rank() == value.rank() && x.dtype() == value.dtype();
        }))
      refuse_constant();
    if (const Tensor element = repeated_element(); element.defined())
      return add("Expand", {add("Constant", {}, {{"value", element}}), computed_shape()});
    if (value.rank() == 0 && is_differentiable(value.dtype())) {
      if (const std::string power = power_of_size(); !power.empty()) return converted(power, value.dtype());
    }
    const std::string whole =
        in_all([&](const Tensor& x) { return x.shape() == value.shape(); }) ? by_element(node) : counted();
    return value.dtype() == DType::i64 ? whole : converted(whole, value.dtype());
  }

  void name_axes(std::vector<OnnxPort> Graph::* ports) {
    for (std::size_t port = 0; port < (merged_.*ports).size(); ++port) {
      std::vector<OnnxPort::Axis>& shape = (merged_.*ports)[port].shape.value();
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Integers sizes = by_sample(
            [&](const Sample& sample) { return (sample.graph.*ports)[port].shape->at(axis).size.value(); });
        if (!is_steady(sizes)) shape[axis] = {};
        for (std::size_t i = 0; i < axes_.size(); ++i) {
          if (sizes == by_sample([&](const Sample& sample) { return sample.lengths[i]; }))
            shape[axis].name = axes_[i].name;
        }
      }
    }
  }

  const std::vector<Sample>& samples_;
  const std::vector<VaryingAxis>& axes_;
  const Graph& first_;
  Graph merged_;
  std::vector<Node> added_;
  std::map<std::string, std::string> readers_;  // By value: the first op that reads it.
  std::map<std::string, std::string> renamed_;  // By Constant: the value that takes its place.
  std::size_t position_ = 0;                    // Of the node that is being merged.
};

}  // namespace

std::vector<Integers> fitting_lengths(const Integers& longest) {
  std::vector<Integers> all(std::size_t{1} << longest.size(), longest);
  for (std::size_t set = 0; set < all.size(); ++set) {
    for (std::size_t axis = 0; axis < longest.size(); ++axis)
      all[set][axis] -= (set >> axis & 1) != 0 ? 0 : 1;
  }
  return all;
}

Graph merge(const std::vector<Sample>& samples, const std::vector<VaryingAxis>& axes) {
  return Merger(samples, axes).merge();
}

}  // namespace xg::io::onnx
