#pragma once
#include <sstream>
#include <stdexcept>
#include <string_view>

#include "xgrad/detail/language.hpp"

namespace xg {

/// Everything that xgrad throws. The message starts with the op's name in brackets.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an Error that reads "[op] " and then the parts, each as `<<` prints it.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  std::ostringstream message;
  message << '[' << op << "] ";
  (message << ... << parts);
  throw Error(message.str());
}

}  // namespace xg
