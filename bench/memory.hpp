#pragma once
#include <fstream>
#include <string>

namespace bench {

/// How far the call raises the process's resident memory, at the most.
template <class Call>
double peak_megabytes(const Call& call) {
  const auto peak = [] {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    double kilobytes = 0;
    status >> kilobytes;
    return kilobytes / 1024;
  };
  std::ofstream("/proc/self/clear_refs") << 5;  // Starts the peak again from what is resident now.
  const double before = peak();
  call();
  return peak() - before;
}

}  // namespace bench
