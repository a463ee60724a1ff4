#pragma once
#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

/// A program whose steps return early, as they do on a GPU, sets this.
inline void (*finish_queued_work)() = [] {};

/// The mean time of `calls` calls, in seconds.
template <class Step>
double seconds_per_call(const Step& step, int calls = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) step();
  finish_queued_work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// The median over rounds of about 20 ms, in seconds per call. The peers are timed the same way.
template <class Step>
double median_seconds(const Step& step, int round_count = 51) {
  const double quickest = std::min({seconds_per_call(step), seconds_per_call(step), seconds_per_call(step)});
  std::vector<double> rounds(round_count);
  for (double& seconds : rounds)
    seconds = seconds_per_call(step, std::max(1, static_cast<int>(0.02 / quickest)));
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

}  // namespace bench
