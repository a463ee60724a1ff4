// All that the engine asks of a GPU. The module in module/ provides it, and is the only code that links
// NVIDIA's libraries. It uses nothing of libxgrad, so this header is all plain data.
#pragma once
#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/window.hpp"
#include "xgrad/dtype.hpp"
#include "xgrad/error.hpp"
#include "xgrad/runtime.hpp"

namespace xg::kernels::cuda {

/// A failure of the GPU or of one of NVIDIA's libraries. Automatically placed work then runs on the CPU.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A library has no kernel for a problem, so repeating the call cannot succeed.
class UnsupportedError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A block of device memory. It may be dropped while queued work still uses it.
struct Memory {
  std::byte* data;
  Index bytes;
};
using MemoryHandle = std::shared_ptr<Memory>;

/// Dense arrays whose axes are (batch or filters, channels, depth, height, width), with the channels last
/// in memory. The window's paddings are not negative, and give its output size.
struct Convolution {
  enum Role : std::uint8_t { x, y, w };
  Role result;
  DType dtype;
  Index batch, channels, filters, groups;
  Window window;
  bool tf32 = false;
};

/// `a @ b` for a stack of matrices, into a dense row-major result.
struct Product {
  struct Matrix {
    bool row_major;
    Index leading;  ///< The step between rows if it is row-major, and otherwise between columns.
    Index batch_step;
  };
  DType dtype;
  Index batch, rows, columns, depth;
  Matrix a, b;
  bool tf32 = false;
};

/// What a library selected for a product or a convolution.
struct Algorithm {
  Index id;               ///< cuDNN's engine or cuBLASLt's algorithm, for reports.
  Index workspace_bytes;  ///< Enough for operands of any alignment.
};

/// The formulas that cuDNN has for float32, in the order of `PointwiseMode`, with any parameter at 1.
inline constexpr std::array<std::string_view, 19> pointwise_modes{"add",
                                                                  "multiply",
                                                                  "minimum",
                                                                  "maximum",
                                                                  "sqrt",
                                                                  "relu",
                                                                  "tanh",
                                                                  "sigmoid",
                                                                  "elu",
                                                                  "gelu",
                                                                  "softplus",
                                                                  "silu",
                                                                  "relu_backward",
                                                                  "tanh_input_backward",
                                                                  "sigmoid_backward",
                                                                  "elu_backward",
                                                                  "gelu_backward",
                                                                  "softplus_backward",
                                                                  "silu_backward"};
/// cuDNN sees a pointwise operand as rows of this length. Shorter operands need a generated kernel.
inline constexpr Index pointwise_row_length = 32;
using PointwiseMode = std::size_t;
constexpr bool is_backward(PointwiseMode mode) { return pointwise_modes[mode].ends_with("_backward"); }
constexpr std::size_t arity_of(PointwiseMode mode) { return mode < 4 || is_backward(mode) ? 2 : 1; }

struct Dropout {
  DType dtype;
  Index count;
  double rate;
};

/// Of a kernel whose source defines `run`, which takes its words as one struct.
struct Launch {
  const std::string& source;
  Index blocks, threads;
  std::span<const Index> words;
};

/// What a kernel says when it meets a value that is an error. `check` counts from 1.
struct Failure {
  Index check, value, position;
};

/// Work that was captured once and can be queued again with one call.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// A queue of work. One thread uses it at a time.
class Stream {
 public:
  /// For this stream to write.
  virtual MemoryHandle allocate(Index bytes) = 0;
  // Each makes this stream's later work wait for what other streams have queued on the block.
  virtual void will_read(Memory& memory) = 0;
  /// Nobody else may be about to use the block.
  virtual void will_write(Memory& memory) = 0;

  /// The caller may change `from` as soon as this returns.
  virtual void upload(void* to, const void* from, Index bytes) = 0;
  /// Waits for the elements.
  virtual void download(void* to, const void* from, Index bytes) = 0;
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void synchronize() = 0;
  /// Host memory that kernels can write.
  virtual Failure& failure() = 0;

  /// Compiles it ahead of its launch, so that no run fails half way for that.
  virtual void load(const std::string& source) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual Algorithm select_algorithm(const Product& product) = 0;
  virtual Algorithm select_algorithm(const Convolution& convolution) = 0;
  // `workspace` has the bytes that `select_algorithm` returned, aligned to 256.
  virtual void multiply(const Product& product, const void* a, const void* b, void* out, void* workspace) = 0;
  virtual void convolve(const Convolution& convolution, std::array<void*, 3> by_role, void* workspace) = 0;
  /// The operands and then the result, which is none of them.
  virtual void map(PointwiseMode mode, Index count, std::span<void* const> arrays) = 0;

  virtual Index dropout_state_bytes() = 0;
  virtual Index dropout_reserve_bytes(const Dropout& dropout) = 0;
  virtual void seed_dropout(void* states, std::uint64_t seed) = 0;
  /// Draws a mask into `reserve` and advances `states`. With null `states`, uses the mask that is there.
  virtual void drop(const Dropout& dropout, const void* x, void* y, void* states, void* reserve) = 0;

  /// Records, without running it, what `enqueue(i)` queues for each `i`. That comes after the earlier
  /// pieces in `after[i]`, and may run beside any other.
  virtual std::unique_ptr<Graph> capture(std::span<const std::vector<int>> after,
                                         const std::function<void(std::size_t)>& enqueue) = 0;
  virtual void replay(Graph& graph) = 0;

 protected:
  ~Stream() = default;
};

/// It lives until the process ends.
class Backend {
 public:
  virtual std::string description() const = 0;
  /// The calling thread's.
  virtual Stream& stream() = 0;
  virtual MemoryUse memory_use() = 0;
  virtual void release_cached_memory() = 0;
  /// Stops all calls to CUDA, which are invalid in a forked child and at exit. Handles are then leaked.
  virtual void close() = 0;

 protected:
  ~Backend() = default;
};

}  // namespace xg::kernels::cuda

/// The module's one entry point. With no GPU that it can use, it throws an Error that says why.
extern "C" [[gnu::visibility("default")]] xg::kernels::cuda::Backend* xgrad_open_cuda();
