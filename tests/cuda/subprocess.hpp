#pragma once
#include <functional>

namespace xg {

/// Runs `test` in a forked child, which must pass its checks and then exit normally.
void check_in_subprocess(const std::function<void()>& test);

}  // namespace xg
