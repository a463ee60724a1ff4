#pragma once
#include <cstdio>
#include <string>

#include "../timing.hpp"

/// Prints the time of the first call of `step`, and the median of later ones, as one line of JSON.
template <class Step>
void report(const char* peer, const std::string& workload, int threads, const Step& step) {
  const double first = bench::seconds_per_call(step);
  const double median = bench::median_seconds(step);
  std::printf(R"({"peer": "%s", "workload": "%s", "threads": %d, "first_call_ms": %.1f, "step_us": %.2f})"
              "\n",
              peer, workload.c_str(), threads, first * 1e3, median * 1e6);
}
