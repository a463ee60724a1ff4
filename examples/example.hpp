// The command line that every example has.
#pragma once
#include <cxxopts.hpp>
#include <iomanip>
#include <iostream>

#include "xgrad/random.hpp"

using Flags = cxxopts::ParseResult;

template <class T>
cxxopts::Option flag(const std::string& name, const std::string& help, const std::string& usual) {
  return {name, help, cxxopts::value<T>()->default_value(usual)};
}

inline void print_score(std::string_view name, double score, int decimals = 3) {
  std::cout << name << ": " << std::fixed << std::setprecision(decimals) << score << '\n';
}

struct Example {
  std::string name, description;
  std::vector<cxxopts::Option> flags;
  void (*run)(const Flags&);

  /// Adds --seed and --help, and turns an exception into a message and an exit status.
  int main(int argc, char** argv) const try {
    cxxopts::Options options(name, description);
    for (const cxxopts::Option& option : flags) options.add_option("", option);
    options.add_options(
        "", {flag<std::uint64_t>("seed", "Seeds all random numbers", "0"), {"h,help", "Print this help"}});
    const Flags given = options.parse(argc, argv);
    if (given.count("help") != 0) {
      std::cout << options.set_width(100).help();
      return 0;
    }
    for (const std::string& extra : given.unmatched())
      xg::fail(name, "unexpected argument \"", extra, "\"; see --help");
    xg::seed(given["seed"].as<std::uint64_t>());
    run(given);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
};
