#pragma once
#include <chrono>
#include <memory>

#include "compile/frame.hpp"
#include "compile/program.hpp"

namespace xg::compiler {

/// Where an operand's elements are, in terms that hold from run to run.
struct Address {
  std::byte* const* root;
  const Index* shift;  ///< In bytes.
  Index offset = 0, bytes_per_unit = 0;

  std::byte* at(Index unit) const { return *root + *shift + offset + (unit * bytes_per_unit); }
};

/// An instruction's inputs, outputs and next versions, in that order, for one size of tile.
struct Operands {
  std::vector<Array> layouts;
  std::vector<Address> addresses;
  Index rows_per_unit = 0;
};

/// An instruction with its kernel resolved. One thread runs it at a time.
class Step {
 public:
  virtual ~Step() = default;
  /// Runs the tile that starts at `unit`, or with 0 the whole instruction.
  virtual void run(const Frame& frame, Index unit) = 0;

  /// For the present `threads()`. The instruction outlives the step.
  static std::unique_ptr<Step> resolve(const Instruction& instruction, Operands operands);
};

}  // namespace xg::compiler
