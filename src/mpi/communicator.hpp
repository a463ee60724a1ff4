// The only code that calls MPI.
//
// MPI hangs, or worse, when ranks make calls that do not match. So each collective starts with `agree`,
// a small all-reduce of one fixed form, and a rank that leaves takes part in one last round of it.
#pragma once
#include <mpi.h>

#include <span>
#include <string_view>

#include "xgrad/array.hpp"

namespace xg::mpi {

/// A hash of what a collective will do. It need only catch mistakes.
class Signature {
 public:
  explicit Signature(std::string_view op) : op_(op) { add(op); }

  void add(Index number) { hash_ = (hash_ ^ static_cast<std::uint64_t>(number)) * 0x100000001b3; }
  void add(std::string_view text) {
    for (const char letter : text) add(letter);
    add(-1);
  }
  void add(const Array& layout) {
    add(static_cast<Index>(layout.dtype));
    for (const Index extent : layout.shape) add(extent);
    add(-1);
  }

  std::string_view op() const { return op_; }
  std::int64_t hash() const { return static_cast<std::int64_t>(hash_); }

 private:
  std::string_view op_;
  std::uint64_t hash_ = 0xcbf29ce484222325;
};

class Communicator {
 public:
  Communicator();
  void leave() noexcept;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Waits for all ranks, and throws on all of them unless they gave the same signature.
  void agree(const Signature& signature);
  /// In place, on row-major float32 or float64.
  void sum(const Array& values) const;
  void broadcast(const Array& values, int root) const;

 private:
  struct Round {
    bool same;
    std::int64_t leaver;  ///< A rank that is leaving, or -1.
    bool all_leave;
  };
  Round vote(std::int64_t hash, bool leaving) const;

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1;
  int exceptions_at_start_;
  bool started_mpi_ = false;
  std::int64_t leaver_ = -1;  // Once any rank has left, this one too, no more calls can be made.
};

}  // namespace xg::mpi
