#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>

#include "xgrad/runtime.hpp"

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  const char* asked = std::getenv("XGRAD_ISA");
  const bool is_missing =
      asked != nullptr && std::string_view(asked).starts_with("avx") && asked != xg::instruction_set();
  return is_missing ? skipped : doctest::Context(argc, argv).run();
}
