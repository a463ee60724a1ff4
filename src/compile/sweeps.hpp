// A backward pass through built-in ops is a function of what was recorded before it. So when a call
// has so far recorded just what the last one did, the sweep need not run: its part of the key is
// copied, and only its results get nodes. The rest of its calls are made if somebody needs them
// after all: another sweep that cannot be recalled, a Graph that outlives the run, or a new program.
#pragma once
#include "compile/segment.hpp"
#include "graph/deferral.hpp"

namespace xg::compiler {

/// How far each of a Segment's lists has got.
struct Extent {
  explicit Extent(const Segment& segment);
  std::size_t words, compared, operands, values, inputs, offsets, ops;
};

/// What one sweep added to a Segment.
struct SweepRecord {
  /// A node, with the call that made it if it is a head.
  struct Made {
    Array layout;
    OpHandle op;
    bool is_view, has_offset, differentiable;
  };

  Extent begin, end;
  PoolVector<Id> gradients;  ///< By target: a number, or `none`.
  PoolVector<Id>
      path_views;  ///< The key tells views apart by layout alone, which is not enough for their rules.

  // Filled only when the record goes into the cache.
  std::vector<OpHandle> view_ops{}, bound_ops{};
  std::vector<Segment::Call> calls{};
  std::vector<Id> operands{};
  std::vector<Made> values{};
  std::vector<Tensor> inputs{};
  std::vector<Index> offsets{};
};

/// A whole key, and its sweeps in turn. One that cannot be recalled is empty.
struct KnownKey {
  std::vector<std::uint64_t> words;
  std::vector<OpHandle> compared;
  std::vector<std::optional<SweepRecord>> sweeps;

  /// Whether the segment's key is the start of this one, given that it was so up to `checked`.
  bool starts_with(const Segment& segment, std::size_t checked_words = 0, std::size_t checked_ops = 0) const;
};

/// The sweeps of one Segment.
class Sweeps {
 public:
  explicit Sweeps(Segment& segment) : segment_(segment) {}

  /// Puts the request in the key. Returns false if it reaches outside the segment, and so cannot be recalled.
  bool add_request(const detail::SweepRequest& request);
  /// The gradients for that request, if `expected` shows what its sweep does. It must outlive this object.
  std::optional<Tensors> recall(const KnownKey& expected);

  /// Around a sweep that runs.
  void begin();
  void passes_through(const Node& head);
  void end(const Tensors& gradients);

  /// Makes the calls of the recalled sweeps.
  void complete();
  /// After `complete`.
  KnownKey known_key() const;

 private:
  struct Sweep {
    std::unique_ptr<SweepRecord> ran;
    const SweepRecord* recalled = nullptr;
    std::uint64_t graph = 0;
  };

  Tensor new_value(const SweepRecord& record, Id number, std::uint64_t first_order) const;
  void make_calls(const Sweep& sweep, std::uint64_t first_order, PoolVector<Segment::Call>& calls);
  void fill(SweepRecord& record) const;

  Segment& segment_;
  PoolVector<Sweep> sweeps_;
  std::optional<SweepRecord> running_;
  std::size_t checked_words_ = 0, checked_ops_ = 0;
  bool is_complete_ = true;
};

}  // namespace xg::compiler
