// std::format and std::print for Tensors, Variables, Shapes and DTypes.
#pragma once
#include <format>
#include <sstream>

#include "xgrad/variable.hpp"

namespace xg::detail {

std::string format_tensor(const Tensor& tensor, std::string_view specification);

/// Formats what `<<` prints, with a string's fill, alignment and width.
class StreamFormatter {
 public:
  constexpr auto parse(std::format_parse_context& context) { return text_formatter_.parse(context); }
  auto format(const auto& value, auto& context) const {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text << value;
    return text_formatter_.format(text.str(), context);
  }

 private:
  std::formatter<std::string> text_formatter_;
};

}  // namespace xg::detail

template <>
struct std::formatter<xg::Shape> : xg::detail::StreamFormatter {};
template <>
struct std::formatter<xg::DType> : xg::detail::StreamFormatter {};

/// `{}` gives what `<<` prints. A number's format, such as `{:.2f}`, applies to each element, and a tensor of
/// one element then prints as that number alone.
template <>
struct std::formatter<xg::Tensor> {
  constexpr auto parse(std::format_parse_context& context) {
    const std::string_view remaining(context.begin(), context.end());
    specification_ = remaining.substr(0, remaining.find('}'));
    if (specification_.contains('{'))
      throw std::format_error("a Tensor's width and precision must be literals");
    return context.begin() + std::ssize(specification_);
  }
  auto format(const xg::Tensor& tensor, auto& context) const {
    return std::format_to(context.out(), "{}", xg::detail::format_tensor(tensor, specification_));
  }

 private:
  std::string_view specification_;
};

template <>
struct std::formatter<xg::Variable> : std::formatter<xg::Tensor> {};
