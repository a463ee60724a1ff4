// Every generated kernel has one form. It runs over a shape, some of whose axes may be reduced. The other
// axes count its rows, and the reduced ones its columns. A few threads share each row, and pass over its
// columns once for each reduction and once to store. With no reduced axes it is a pointwise kernel.
//
// fusion.cpp merges and splits kernels, and source.cpp writes them out.
#pragma once
#include <functional>
#include <optional>

#include "kernels/cpu/reduce.hpp"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/symbol.hpp"
#include "kernels/extent.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels::cuda {

/// An array in one of a plan's memories, whose addresses only a run knows. `data` is not used.
struct Place : Array {
  int memory;
  Index offset;  ///< In bytes.

  /// The same memory, from `skipped` elements on.
  Place viewed(const Shape& extents, const Strides& steps, Index skipped = 0) const {
    return {Array(nullptr, dtype, extents, steps), memory, offset + (skipped * size_of(dtype))};
  }
  /// With axes of length one put in, up to `model_rank`, wherever `axes` says.
  Place with_axes(AxisSet axes, Index model_rank) const;
};

/// The bytes of a memory that some work reads or writes.
struct Footprint {
  Footprint(const Place& place, bool is_write, bool is_one_of_parts = false);

  int memory;
  Extent extent;
  bool writes;
  bool is_part;  ///< It shares no element with the memory's other parts, though they may interleave.
};

/// A walk through memory, or through the integers, that follows the kernel's shape.
struct Access {
  enum class Kind : std::uint8_t {
    load,
    position,
    store,
    add,  ///< Stores the sum with what was there.
  };
  Kind kind;
  Strides strides;
  Symbol value;  ///< What it gives, or what it stores.
  std::optional<Footprint> footprint{};
  Index offset = 0;
  // A gather or scatter goes some more elements on, and a scatter stores only some values.
  Symbol further{}, condition{};

  bool writes() const { return kind >= Kind::store; }
};

struct Kernel {
  explicit Kernel(const Shape& extents, AxisSet reduced_axes = 0) : shape(extents), reduced(reduced_axes) {}

  /// Places broadcast to the kernel's shape.
  Symbol load(const Place& from);
  /// `corner` broadcasts, and the load is `further` elements on from it, somewhere within `table`.
  Symbol gather(const Place& table, const Place& corner, const Symbol& further);
  /// The sum of the indices times these steps.
  Symbol position(const Strides& steps);
  /// The row-major position among some of the axes.
  Symbol position_along(AxisSet axes);
  /// Over a row. Sums and products accumulate in float64 or int64.
  static Symbol reduce(Reduction reduction, const Symbol& x);

  /// A place that broadcasts along the reduced axes takes one value for each row.
  void store(const Place& to, const Symbol& value, bool is_part = false);
  /// One thread then takes each row's columns in order. No two rows may reach one element.
  void scatter(Access::Kind kind, const Place& table, const Place& corner, const Symbol& further,
               const Symbol& condition, const Symbol& value);

  Index rows() const { return shape.product() / columns(); }
  Index columns() const;
  bool is_serial() const;
  /// Whether the access moves along a row.
  bool varies(const Access& access) const;
  /// Calls `visit` once with each term that the stores need.
  void for_each_term(const std::function<void(const Symbol&)>& visit) const;
  /// Forgets loads that no store needs.
  void prune();

  Shape shape;
  AxisSet reduced;
  std::vector<Access> accesses;
  Index parts = 1;  ///< Teams share out each row's columns, and store their values side by side.
  bool is_skipped_after_failure = false;
};

/// `holds`. Where that is false, the run fails the check of this number.
Symbol checked(const Symbol& holds, Index check, const Symbol& value, const Symbol& position = 0);

/// One kernel for both, if every element that `second` takes from `first` can stay in its thread. It
/// changes `second`'s terms. `conflict` says whether two footprints need an order.
std::optional<Kernel> fuse(Kernel first, Kernel second,
                           const std::function<bool(const Footprint&, const Footprint&)>& conflict);

/// If the kernel has too few rows to fill a GPU: one that reduces parts of them, and one that finishes.
std::optional<std::array<Kernel, 2>> split(const Kernel& kernel,
                                           const std::function<Place(const Shape&, DType)>& scratch);

/// Kernels that share their text, ready to launch as one but for their addresses.
class Source {
 public:
  /// A word that is an offset into a memory.
  struct Address {
    std::size_t word;
    int memory;
  };

  /// The status is at the start of memory 0.
  explicit Source(const Kernel& kernel);
  /// Takes in a kernel that may run beside these, if it has their text and there is room.
  bool absorb(const Source& other);
  std::string text() const;
  /// The kernel's arguments, with each memory at its address in `bases`.
  std::vector<Index> bind_words(std::span<std::byte* const> bases) const;

  Index blocks = 0, threads = 0;
  std::vector<Index> words;  ///< Each kernel's start with its count of blocks.
  std::vector<Address> addresses;
  std::string body;

 private:
  std::size_t words_each_;
};

}  // namespace xg::kernels::cuda
