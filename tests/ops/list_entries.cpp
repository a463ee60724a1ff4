// Prints each entry's inputs for make_answers.py, so that they are written down only once.
#include <iostream>

#include "table.hpp"

int main() {
  using namespace xg::table;
  std::cout.precision(17);
  for (const Family* family : families()) {
    for (const Entry& entry : family->entries) {
      if (entry.traits.random) continue;
      std::cout << "('" << family->name << "', '" << entry.name << "', [" << few_rows;
      if (has_rows(entry)) std::cout << ", 0, " << many_rows(entry);
      std::cout << "], [";
      for (const Spec& input : entry.inputs) {
        std::cout << "('" << static_cast<char>(input.kind) << "', [";
        for (const xg::Index extent : input.shape) std::cout << extent << ", ";
        std::cout << "], " << input.low << ", " << input.high << "), ";
      }
      std::cout << "])\n";
    }
  }
}
