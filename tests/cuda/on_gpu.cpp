// Runs a test if there is a GPU, and otherwise tells Meson that it was skipped.
#include <unistd.h>

#include <iostream>

#include "xgrad/device.hpp"

int main(int /*argc*/, char** argv) {
  constexpr int skipped = 77;
  std::cout << xg::describe_gpu() << std::endl;
  return xg::has_gpu() ? execv(argv[1], argv + 1) : skipped;
}
