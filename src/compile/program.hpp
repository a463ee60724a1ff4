// A flat program: values in static single assignment, and the instructions that make them.
//
// Invariants:
// - A value either owns memory (it is its own root) or is a view of a root. A root that an
//   instruction makes is dense. A view starts where its root does, plus a shift that each run binds.
// - A write makes a new version of a Variable, which is a root like any other.
// - Instructions are in an order in which they can run.
//
// Read segment.hpp for where programs come from, passes.hpp for what is done to them, and
// machine.hpp for how they run.
#pragma once
#include <string>
#include <vector>

#include "kernels/cpu/parallel.hpp"
#include "xgrad/op.hpp"

namespace xg::compiler {

using Id = std::int32_t;
inline constexpr Id none = -1;
using Ids = std::vector<Id>;

/// Where a root's memory is.
enum class Home : std::uint8_t {
  arena,
  tile,      ///< In each thread's own part of the arena, with room for one tile.
  constant,  ///< Kept from run to run.
  input,
  snapshot,   ///< What a Variable held when the run began.
  old_state,  ///< What it holds when it is locked for writing,
  new_state,  ///< and where its next value goes. The two may be the same memory.
  result,
};

/// How an input can differ from one run to the next.
enum class Varies : std::uint8_t { freely, seldom, never };

struct Value {
  Array layout;  ///< With no data.
  Id root = none;
  Id shift = none;
  Home home = Home::arena;
  /// For an input or a result, its number. For a Variable's value, the Variable's. Otherwise a byte offset.
  Index position = 0;
  Varies varies = Varies::freely;
  /// For a gradient: the thread that updates its parameter, and so should add it up. With `none` they share
  /// it.
  Id owner = none;
  std::string name{};
};

/// A bound offset in elements, on top of another.
struct Shift {
  Id parent;
  DType dtype;
  std::optional<Index> fixed{};  ///< For one that the compiler added, after those that are bound.
};

struct Instruction {
  OpHandle op{};  ///< Null for a read of the Variable numbered `variable`.
  Ids inputs{}, outputs{};
  Ids written{};  ///< Empty, or by input: the next version of a mutable one, or `none`.
  Id variable = none;
  Id bound = none;  ///< Which of each run's ops takes the place of `op`.
  bool is_view = false;
  bool declared_constant = false;
  std::optional<Cut> cut{};

  /// Whether it must run even if nothing reads its outputs, and in its turn.
  bool has_effects() const { return !op->traits().pure && !cut; }
};

/// Instructions that run as one.
struct Stage {
  enum class Kind : std::uint8_t {
    plain,    ///< One after the other, whole.
    tiled,    ///< Tile after tile, each through all of them.
    updates,  ///< Optimizer steps, shared out between the threads together.
    scalars,  ///< Arithmetic on single floats.
  };
  Kind kind = Kind::plain;
  std::vector<Instruction> instructions{};

  // For a tiled stage: every cut axis has the same number of units, which lanes share out in tiles.
  Index units = 1, tile = 1;
  int lanes = 1;                          ///< Updates have them too.
  Index lane_offset = 0, lane_bytes = 0;  ///< In the arena.

  /// An output that is summed over the tiles. Offsets are within a lane's memory.
  struct Sum {
    Id value;
    Index instruction;
    DType dtype;  ///< Of each lane's running total.
    Index total, term = 0;
  };
  std::vector<Sum> sums{};

  Ids escaping{};  ///< For a stage of scalars: those that are read outside it.

  Index tiles_per_lane() const { return ((units + tile - 1) / tile + lanes - 1) / lanes; }
};

struct VariableUse {
  Id snapshot = none, old_state = none;
  Id latest = none;    ///< Its last version, if it is written.
  bool early = false;  ///< It is written before anything else runs.
};

struct Program {
  std::vector<Value> values;
  std::vector<Shift> shifts;
  Ids inputs, results;
  std::vector<VariableUse> variables;

  /// The body. The passes move these into the lists below, which run in this order.
  std::vector<Instruction> instructions;
  std::vector<Stage> constants;     ///< Only when an input that they read has changed.
  std::vector<Stage> early_writes;  ///< Those that depend on nothing, such as taking a random key.
  std::vector<Stage> body;
  std::vector<Stage> final_writes;  ///< In place, once nothing can fail.

  Ids result_roots;               ///< The memory that each run is given for its results.
  bool body_reads_state = false;  ///< So the Variables are locked for the whole run.
  Index arena_bytes = 0, constant_bytes = 0;

  // A program for the GPU keeps its `instructions`, and has no stages but its final writes.
  bool is_for_gpu = false, fuses = true;
  std::vector<Tensor> literals;  ///< The values of its constants.

  Id add_root(const Array& layout, Home home = Home::arena, Index position = 0);
  Id add_view(Id of, const Array& layout);
  /// Makes `root`, and so every view of it, stand for `other`, which has its layout and no shift.
  void replace(Id root, Id other) { values[root].root = root_of(other); }

  /// The same, if `earlier` lies in memory just as `output` would. Says whether it did.
  bool reuse(Id output, Id earlier);
  /// Gives each shift in bytes, after a first that stays zero.
  void add_up_shifts(std::span<const Index> offsets, std::span<Index> bytes) const;

  Id root_of(Id value) const;
  const Value& root(Id value) const { return values[root_of(value)]; }
  const Array& layout(Id value) const { return values[value].layout; }
  /// Whether the two are the same elements in the same arrangement.
  bool same(Id a, Id b) const;
  /// Whether it is all of its root, just as that lies.
  bool is_whole(Id value) const { return same(value, root_of(value)); }
  /// What the op says of these operands.
  std::optional<Cut> cut_of(const Instruction& instruction) const;
};

/// An instruction's operands, with no elements, as an op takes them.
class Layouts {
 public:
  Layouts(const Program& program, const Instruction& instruction);
  detail::Arrays inputs() const { return std::span(arrays_).first(input_count_); }
  detail::Arrays outputs() const { return std::span(arrays_).subspan(input_count_); }

 private:
  std::vector<Array*> arrays_;
  std::size_t input_count_;
};

/// The elements of a value that thread `part` of `parts` takes.
kernels::Span share_of(const Program& program, Id value, int part, int parts);

/// Calls `visit` with each root that an instruction makes.
template <class Visit>
void for_each_made(const Program& program, const Instruction& instruction, const Visit& visit) {
  for (const Ids* list : {&instruction.outputs, &instruction.written}) {
    for (const Id value : *list) {
      if (value != none) visit(program.root_of(value));
    }
  }
}

/// By root: the position in `instructions` of the one that makes it, or `none`.
Ids producers(const Program& program);
/// By root: how many operands and results read it.
Ids reader_counts(const Program& program);

std::string describe(const Program& program, const Instruction& instruction);
std::string describe(const Program& program);

}  // namespace xg::compiler
