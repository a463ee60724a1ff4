// How a convolution walks over its operands, in any direction. Positions of a target read a source
// through taps. The target is cut into blocks of consecutive positions, and the part of the source
// that a block reads is staged, channels last and with zeros round it, so that every window is
// whole and lies at the same offsets in every block.
#pragma once
#include <array>

#include "kernels/cpu/matrix/tile.hpp"
#include "kernels/window.hpp"
#include "xgrad/array.hpp"

namespace xg::kernels {

/// One number each for batch, depth, height and width.
using Point = std::array<Index, 4>;

/// Target `q * period + phase` reads source `q * step + offset`, for each tap of that phase.
struct SweepAxis {
  struct Taps {
    Offsets indices, offsets;
  };
  Index source = 1, target = 1, period = 1, step = 1;
  PoolVector<Taps> phases;

  /// Outputs read inputs.
  static SweepAxis forward(const WindowAxis& window);
  /// Inputs read outputs. Under a stride, each input is reached by only some of the taps.
  static SweepAxis backward(const WindowAxis& window);
};

class Sweep {
 public:
  struct Block {
    Point first, extent;
    Index position, positions;  ///< The first, counted through all four axes, and how many.
  };

  /// The targets that have the same taps, as offsets that hold for every block.
  struct Phase {
    Point residue;
    Offsets positions;  ///< Counted from the first of them in the block.
    Offsets windows;    ///< Where each one's window lies in the stage.
    Offsets taps;       ///< Indices among the filter's taps.
    Offsets reads;      ///< Where each tap reads, from a window's place.
  };

  /// Where a phase starts in one block.
  struct Start {
    Index position, window, count;
  };

  /// `source` is (batch, channels, depth, height, width); its data is not used. A block has about
  /// `block_positions` at most.
  Sweep(const Array& source, const Window& window, SweepAxis (*direction)(const WindowAxis&),
        Index block_positions);

  Index blocks() const { return blocks_; }
  Index block_positions() const { return block_[0] * block_[1] * block_[2] * block_[3]; }
  Block block(Index index) const;
  PoolVector<Phase> phases() const;
  Start start(const Point& residue, const Block& block) const;

 private:
  template <class T>
  friend class Stage;

  void cut(Index block_positions);
  void lay_out_stage();
  Phase phase(const Point& residue) const;

  std::array<SweepAxis, 4> axes_;
  Point taps_{1, 1, 1, 1};
  Point lowest_{}, highest_{};  // Of the taps' offsets.
  Point block_{};
  Index blocks_ = 1;
  Index channels_, channel_step_;
  Point source_steps_{}, stage_steps_{};
  Index stage_size_ = 0;  // Zero if the source is read in place.
};

/// One thread's copy of what a block reads.
template <class T>
class Stage {
 public:
  Stage(const Sweep& sweep, const T* source) : sweep_(sweep), source_(source), memory_(sweep.stage_size_) {}

  /// What `Sweep::Start::window` counts from. It is valid until the next call.
  const T* load(const Sweep::Block& block);

 private:
  void clear_outside(const Point& margin, const Point& extent);

  const Sweep& sweep_;
  const T* source_;
  Scratch<T> memory_;
  Point margin_{-1}, extent_{};  // Of the part that the last block filled; the rest is zero.
};

}  // namespace xg::kernels
