// Data-parallel training over MPI. It is a library of its own: link `xgrad-mpi`, and start with `mpirun`.
#pragma once
#include <array>
#include <memory>

#include "xgrad/graph.hpp"
#include "xgrad/state.hpp"

namespace xg::mpi {

class Communicator;

/// All the processes of a job. Every rank makes one, and then the same calls in the same order, from one
/// thread at a time. Calls that differ between ranks, or that a rank has left, are an Error and not a hang.
/// The calls that take Tensors are ops, and work under `compile` and `trace`.
class World {
 public:
  /// Starts MPI, unless the program has. Without `mpirun` there is one rank.
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// Ends MPI if it started it. After an exception it waits for nobody, and `mpirun` ends the job.
  ~World();

  int rank() const;
  int size() const;

  /// Gives the Variables of every rank the values that `root`'s have.
  void broadcast(const State& state, int root = 0) const;
  void barrier() const;

  /// This rank's run of the rows. Runs differ in length by at most one, and may be empty.
  Tensor shard(const Tensor& rows) const;
  template <std::size_t N>
  std::array<Tensor, N> shard(std::array<Tensor, N> batch) const {
    for (Tensor& rows : batch) rows = shard(rows);
    return batch;
  }

  /// The mean over the ranks, in one all-reduce for all of the gradients. If each rank's loss is a mean
  /// over its shard, pass its number of rows as `weight`. A rank of weight 0 adds nothing, not even NaN.
  Gradients average(const Gradients& gradients, double weight = 1) const;
  Tensor average(const Tensor& x, double weight = 1) const;

 private:
  std::shared_ptr<Communicator> communicator_;  // Traced programs may outlive the World.
};

}  // namespace xg::mpi
