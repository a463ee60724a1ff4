// The process's one GPU, and a tally of what a thread does with it.
#pragma once
#include <atomic>
#include <map>

#include "kernels/cuda/backend.hpp"

namespace xg::kernels::cuda {

/// Quick, and loads nothing of ours.
bool has_driver();
/// Opens and checks the GPU the first time, which is slow. Null if no GPU can be used.
Backend* backend();
/// Why `backend` is null.
const std::string& get_unavailable_reason();
/// The calling thread's. Throws a DeviceError if no GPU can be used.
Stream& stream();

/// Until this is set, nothing is on the GPU.
inline constinit std::atomic<bool> was_opened = false;

enum class State : std::uint8_t { running, forked, exiting };
/// Once the GPU was opened, a forked child and the code that runs at exit cannot use it.
inline constinit std::atomic<State> process_state = State::running;

inline bool is_open() { return was_opened && process_state == State::running; }

inline constinit std::atomic<bool> tf32_is_allowed = false;

struct Tally {
  std::map<std::pair<std::string, std::string_view>, Index> calls;  ///< By op and by what ran it.
  Index uploaded = 0, downloaded = 0;                               ///< In bytes.
  Index graph_launches = 0;
  Tally* outer = nullptr;
};
/// The innermost that is being kept on this thread, or null.
Tally*& tally();

template <class Change>
void count(const Change& change) {
  for (Tally* open = tally(); open != nullptr; open = open->outer) change(*open);
}

void upload(void* to, const void* from, Index bytes);
void download(void* to, const void* from, Index bytes);

}  // namespace xg::kernels::cuda
