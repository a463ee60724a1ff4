#include "mpi/communicator.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <utility>

#include "xgrad/error.hpp"

namespace xg::mpi {
namespace {

constexpr Index largest_message = 1 << 30;  // MPI counts in int.

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("mpi", text.data());
}

/// Covers an array with calls to `send(start, bytes)`.
template <class Send>
void in_messages(const Array& values, const Send& send) {
  for (Index done = 0; done < values.bytes(); done += largest_message) {
    check(send(values.as<std::byte>() + done,
               static_cast<int>(std::min(values.bytes() - done, largest_message))));
  }
}

}  // namespace

Communicator::Communicator() : exceptions_at_start_(std::uncaught_exceptions()) {
  int started = 0, ended = 0, thread_support = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0)
    fail("mpi::World", "MPI has ended and cannot start again; keep one World for the whole program");
  started_mpi_ = started == 0;
  if (started_mpi_) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_support));
  // A copy keeps these messages apart from the program's own.
  check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
  check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
  check(MPI_Comm_rank(ranks_, &rank_));
  check(MPI_Comm_size(ranks_, &size_));
}

void Communicator::leave() noexcept {
  int ended = 0;
  MPI_Finalized(&ended);
  const bool deserted = std::exchange(leaver_, rank_) >= 0;
  // A process that exits without MPI_Finalize makes mpirun end the job with an error.
  const bool failing = std::uncaught_exceptions() > exceptions_at_start_;
  if (ended != 0 || deserted || (failing && started_mpi_)) return;
  try {
    if (!vote(0, true).all_leave)
      fail("mpi::World", "rank ", rank_, " has left while others still make calls");
    MPI_Comm_free(&ranks_);
    if (started_mpi_) MPI_Finalize();
  } catch (const std::exception& error) {
    // mpirun may end the other ranks before they can say why.
    std::fprintf(stderr, "%s\n", error.what());
  }
}

Communicator::Round Communicator::vote(std::int64_t hash, bool leaving) const {
  // The largest of the complements gives the smallest of the hashes.
  std::array<std::int64_t, 4> largest{hash, ~hash, leaving ? rank_ : -1, leaving ? 0 : 1};
  check(MPI_Allreduce(MPI_IN_PLACE, largest.data(), largest.size(), MPI_INT64_T, MPI_MAX, ranks_));
  return {.same = largest[0] == ~largest[1], .leaver = largest[2], .all_leave = largest[3] == 0};
}

void Communicator::agree(const Signature& signature) {
  const Round round = leaver_ < 0 ? vote(signature.hash(), false) : Round{true, leaver_, false};
  leaver_ = round.leaver;
  if (leaver_ >= 0)
    fail(signature.op(), "rank ", leaver_, " has left: its World was destroyed before this call");
  if (!round.same) {
    fail(signature.op(),
         "the ranks are not making the same call; each needs the same calls in the same order, ",
         "with the same names, shapes and dtypes");
  }
}

void Communicator::sum(const Array& values) const {
  in_messages(values, [&](void* start, int bytes) {
    return MPI_Allreduce(MPI_IN_PLACE, start, bytes / static_cast<int>(size_of(values.dtype)),
                         values.dtype == DType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, ranks_);
  });
}

void Communicator::broadcast(const Array& values, int root) const {
  in_messages(values,
              [&](void* start, int bytes) { return MPI_Bcast(start, bytes, MPI_BYTE, root, ranks_); });
}

}  // namespace xg::mpi
