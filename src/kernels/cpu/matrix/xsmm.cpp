// Only LIBXSMM's code generator is linked. Its runtime would start with the process, read the
// environment, keep a lock file and a registry that never shrinks, and ask for a BLAS.
#include "kernels/cpu/matrix/xsmm.hpp"

#ifdef XGRAD_LIBXSMM
#include <libxsmm_cpuid.h>
#include <libxsmm_generator.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "kernels/memory.hpp"

namespace xg::kernels {
namespace {

std::shared_ptr<void> executable_copy(const void* code, std::size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<void> owner(pages, [bytes](void* start) { munmap(start, bytes); });
  std::memcpy(pages, code, bytes);
  return mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0 ? owner : nullptr;
}

/// The generator prints a complaint about overlapping rows, and its displacements have 32 bits.
bool is_supported(const XsmmShape& shape) {
  const Index extent = std::max({shape.rows, shape.columns, shape.depth});
  return shape.a_stride >= (shape.a_transposed ? shape.rows : shape.depth) &&
         std::min(shape.b_stride, shape.c_stride) >= shape.columns &&
         std::max({shape.a_stride, shape.b_stride, shape.c_stride}) <= (1 << 26) / extent;
}

std::shared_ptr<void> generate(const XsmmShape& shape) {
  // LIBXSMM is column-major, so it computes the transpose: its A is our b.
  const int flags =
      LIBXSMM_GEMM_FLAG_BATCH_REDUCE_OFFSET | (shape.a_transposed ? LIBXSMM_GEMM_FLAG_TRANS_B : 0);
  libxsmm_descriptor_blob blob{};
  const libxsmm_gemm_descriptor* descriptor = libxsmm_gemm_descriptor_dinit(
      &blob, shape.element_bytes == 4 ? LIBXSMM_GEMM_PRECISION_F32 : LIBXSMM_GEMM_PRECISION_F64,
      shape.columns, shape.rows, shape.depth, shape.b_stride, shape.a_stride, shape.c_stride, 1, 0, flags,
      LIBXSMM_GEMM_PREFETCH_NONE);
  if (descriptor == nullptr) return nullptr;

  constexpr unsigned room = 128 << 10;
  const Scratch<std::byte> buffer(room);
  libxsmm_generated_code code{};
  code.generated_code = buffer.data();
  code.buffer_size = room;
  code.code_type = 2;  // Machine code, not assembly text.
  code.arch = LIBXSMM_X86_AVX512_CORE;
  libxsmm_generator_gemm_kernel(&code, descriptor);
  return code.last_error == 0 ? executable_copy(buffer.data(), code.code_size) : nullptr;
}

}  // namespace

std::shared_ptr<void> xsmm_code(const XsmmShape& shape) {
  // Its AVX2 code is no faster than our own tile, and up to five times slower on ragged columns.
  if (active_isa() != Isa::avx512 || !is_supported(shape)) return nullptr;
  // Never destroyed: other static destructors may still run ops.
  static auto& known = *new std::map<XsmmShape, std::shared_ptr<void>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(shape); found != known.end()) return found->second;
  if (known.size() == 512) known.clear();  // Plans keep the code that they use alive.
  return known[shape] = generate(shape);
}

}  // namespace xg::kernels
#else
std::shared_ptr<void> xg::kernels::xsmm_code(const XsmmShape& /*shape*/) { return nullptr; }
#endif
