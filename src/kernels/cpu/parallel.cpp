// Each worker has a mailbox. The caller posts a part to it and runs its own; a part that is still
// unopened by then is taken back. So a worker that sleeps, or has lost its core, delays nobody.
#include "kernels/cpu/parallel.hpp"

#include <sched.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <atomic>
#include <cfenv>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/memory.hpp"
#include "xgrad/error.hpp"

namespace xg {
namespace {

constexpr int max_threads = 1024;
constinit std::atomic<int> thread_count = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local int one_thread_scopes = 0;

int default_threads() {
  if (const char* text = std::getenv("XGRAD_THREADS"); text != nullptr && *text != '\0') {
    int count = 0;
    const auto [end, error] = std::from_chars(text, text + std::strlen(text), count);
    if (error != std::errc{} || *end != '\0' || count < 1 || count > max_threads) {
      fail("threads", "XGRAD_THREADS is \"", text, "\"; it must be a number from 1 to ", max_threads);
    }
    return count;
  }
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, max_threads);
}

}  // namespace

void set_threads(int count) {
  if (count < 1 || count > max_threads) fail("set_threads", "got ", count, "; give 1 to ", max_threads);
  thread_count = count;
}

int threads() {
  if (one_thread_scopes > 0) return 1;
  if (thread_count.load(std::memory_order_relaxed) == 0) [[unlikely]]
    thread_count = default_threads();
  return thread_count.load(std::memory_order_relaxed);
}

namespace kernels {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Spins until `done()`, for about `patience` at most.
template <class Done>
bool spin_until(const Done& done, Clock::duration patience) {
  Clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int i = 0; i < 128; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    if (round == 0) deadline = Clock::now() + patience;
    if (Clock::now() > deadline) return false;
  }
}

/// How a thread rounds, and whether it flushes subnormals. Reading the whole of <cfenv>'s environment
/// would take as long as the hand-over.
#ifdef __x86_64__
using FloatMode = unsigned;
FloatMode float_mode() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
void set_float_mode(FloatMode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
using FloatMode = std::uint64_t;
FloatMode float_mode() {
  FloatMode mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
using FloatMode = int;
FloatMode float_mode() { return std::fegetround(); }
void set_float_mode(FloatMode mode) { std::fesetround(mode); }
#endif

std::exception_ptr attempt(FunctionRef<void(int)> body, int part) noexcept {
  try {
    body(part);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

class alignas(cache_line) Worker {
 public:
  explicit Worker(int part) : part_(part) {
    std::thread([this] { serve(); }).detach();
  }

  void post(FunctionRef<void(int)> body, FloatMode mode) {
    mode_ = mode;
    body_ = body;
    state_ = posted;
    if (asleep_.load() && asleep_.exchange(false)) asleep_.notify_one();
  }

  /// Sees the posted part through, here if need be.
  std::exception_ptr finish() {
    if (claim(idle)) return attempt(body_, part_);
    const auto done = [&] { return state_.load(std::memory_order_acquire) == idle; };
    if (!spin_until(done, 1ms)) {
      while (!done()) std::this_thread::yield();
    }
    return error_ ? std::exchange(error_, nullptr) : nullptr;
  }

 private:
  enum State : std::uint8_t { idle, posted, running };

  bool claim(State next) {
    State expected = posted;
    return state_.load(std::memory_order_relaxed) == posted && state_.compare_exchange_strong(expected, next);
  }

  [[noreturn]] void serve() {
    for (FloatMode own_mode = float_mode();;) {
      // The gaps between the parallel ops of a step are shorter than this, and a wake-up costs 50 us.
      if (spin_until([&] { return claim(running); }, 300us)) {
        // Either thread may end up running a part, and the bits must not show which.
        if (std::exchange(own_mode, mode_) != mode_) set_float_mode(mode_);
        if (auto error = attempt(body_, part_)) error_ = std::move(error);
        state_.store(idle, std::memory_order_release);
        continue;
      }
      asleep_ = true;
      if (state_ != posted) asleep_.wait(true);
      asleep_ = false;
    }
  }

  std::atomic<State> state_ = idle;
  std::atomic<bool> asleep_ = false;
  int part_;
  FloatMode mode_ = 0;
  FunctionRef<void(int)> body_;
  std::exception_ptr error_;
};

class Pool {
 public:
  /// Returns false, having run nothing, if the workers are taken.
  bool try_run(int parts, FunctionRef<void(int)> body) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    const std::unique_ptr<Pool,
                          decltype([](Pool* pool) { pool->taken_.store(false, std::memory_order_release); })>
        hand_back(this);
    if (!hire(parts - 1)) return false;

    const FloatMode mode = float_mode();
    for (int part = 1; part < parts; ++part) workers_[part - 1]->post(body, mode);
    std::exception_ptr error = attempt(body, 0);
    for (int part = 1; part < parts; ++part) {
      if (auto later = workers_[part - 1]->finish(); later && !error) error = std::move(later);
    }
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  bool hire(int count) {
    try {
      workers_.reserve(count);
      while (std::ssize(workers_) < count) {
        workers_.push_back(std::make_unique<Worker>(static_cast<int>(workers_.size()) + 1));
      }
      return true;
    } catch (const std::exception&) {
      return false;  // The system has no more threads, or no memory for one.
    }
  }

  std::atomic<bool> taken_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace

OneThread::OneThread() { ++one_thread_scopes; }
OneThread::~OneThread() { --one_thread_scopes; }

void run_parts(int parts, FunctionRef<void(int)> body) {
  // Never destroyed: other static destructors may still run ops.
  alignas(Pool) static std::byte room[sizeof(Pool)];
  static Pool& pool = *new (room) Pool;
  if (parts > 1 && parts <= threads() && pool.try_run(parts, body)) return;
  for (int part = 0; part < parts; ++part) body(part);
}

}  // namespace kernels
}  // namespace xg
