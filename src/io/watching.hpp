// What the pictures and profiles of a running function share.
#pragma once
#include <functional>

#include "graph/call.hpp"
#include "graph/deferral.hpp"

namespace xg::io {

inline void require_watchable(std::string_view op, const std::function<void()>& f) {
  if (!f) fail(op, "the function is empty");
  if (detail::Deferral::innermost() != nullptr) {
    fail(op, "ops do not run at once inside compile, trace or vmap; call ", op,
         " around that function instead");
  }
}

/// The op whose derivative this thread is computing, or null.
inline const Op* running_rule() {
  const detail::Recording* recording = detail::Recording::current();
  return recording != nullptr ? recording->differentiating : nullptr;
}

}  // namespace xg::io
