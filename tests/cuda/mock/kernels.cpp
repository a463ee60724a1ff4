// NVRTC and launches. A kernel's source is built by the host's compiler, and its threads are fibers. Each
// source is left in KERNEL_FOLDER, for the test that gives them all to the real NVRTC.
#include <dlfcn.h>
#include <nvrtc.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <string>
#include <vector>

#include "device.hpp"

struct _nvrtcProgram {
  std::string source;
};

struct CUlib_st {
  struct Thread {
    unsigned index, block, count;
    void (*barrier)();
  };
  void (*enter)(const std::int64_t* words);
  Thread* thread;
  std::size_t words;
  bool has_barriers;
};

namespace gpu_mock {
namespace {

constexpr unsigned most_threads = 256;

/// Fibers that are made once. swapcontext would make a system call for each switch.
class Block {
 public:
  Block() {
    for (Fiber& fiber : fibers_) {
      ucontext_t context;
      getcontext(&context);
      context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
      makecontext(&context, serve, 0);
      current = &fiber;
      if (_setjmp(scheduler) == 0) setcontext(&context);
    }
  }

  /// Takes all threads to each barrier in turn, from the last to the first on every other stretch.
  void run(const CUlib_st& kernel, const std::int64_t* words) {
    job = [&] { kernel.enter(words); };
    kernel.thread->barrier = yield;
    const unsigned count = kernel.thread->count;
    for (unsigned stretch = kernel.thread->block;; ++stretch) {
      finished = 0;
      for (unsigned i = 0; i < count; ++i)
        resume(fibers_[kernel.thread->index = stretch % 2 == 0 ? i : count - 1 - i]);
      if (finished == count) return;
      require(finished == 0, "some threads of a block missed a barrier");
    }
  }

 private:
  struct Fiber {
    std::vector<char> stack = std::vector<char>(64 << 10);
    std::jmp_buf paused;
  };

  [[gnu::noinline]] static void resume(Fiber& fiber) {
    current = &fiber;
    if (_setjmp(scheduler) == 0) _longjmp(fiber.paused, 1);
  }
  static void yield() {
    if (_setjmp(current->paused) == 0) _longjmp(scheduler, 1);
  }
  [[noreturn]] static void serve() {
    for (;; ++finished) {
      yield();
      job();
    }
  }

  static inline std::jmp_buf scheduler;
  static inline Fiber* current;
  static inline std::function<void()> job;
  static inline unsigned finished;
  std::array<Fiber, most_threads> fibers_;
};

void run(const CUlib_st& kernel, unsigned blocks, unsigned threads, std::vector<std::int64_t> words) {
  static Block& fibers = *new Block;
  for (std::int64_t& word : words) word = resolve_word(word);
  for (unsigned block = blocks; block-- > 0;) {
    *kernel.thread = {0, block, threads, nullptr};
    if (kernel.has_barriers) fibers.run(kernel, words.data());
    for (; !kernel.has_barriers && kernel.thread->index < threads; ++kernel.thread->index)
      kernel.enter(words.data());
  }
}

std::filesystem::path built(const std::string& source) {
  const std::filesystem::path stem =
      std::filesystem::path(KERNEL_FOLDER) / std::to_string(std::hash<std::string>()(source));
  std::filesystem::path library = stem.string() + ".so";
  if (exists(library)) return library;
  // Other tests may be building the same one.
  const std::string draft = stem.string() + '.' + std::to_string(getpid());
  create_directories(stem.parent_path());
  std::ofstream(draft) << source;
  const std::string command = "LD_PRELOAD= " BUILD_KERNEL " -o '" + draft + "o' '" + draft + '\'';
  require(std::system(command.c_str()) == 0, "a kernel does not build: " + draft);
  std::filesystem::rename(draft, stem.string() + ".cu");
  std::filesystem::rename(draft + 'o', library);
  return library;
}

}  // namespace
}  // namespace gpu_mock

using namespace gpu_mock;

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int /*count*/,
                               const char* const* /*headers*/, const char* const* /*names*/) {
  return *program = new _nvrtcProgram{source}, NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram /*program*/, int /*count*/, const char* const* /*options*/) {
  // As in NVIDIA's wheel for 13.0, the library cannot find its builtins unless they are already loaded.
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  const std::string builtins = std::format("libnvrtc-builtins.so.{}.{}", major, minor);
  const bool has_builtins = dlopen(builtins.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  return has_builtins && !has_fault("nvrtc") ? NVRTC_SUCCESS : NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, std::size_t* bytes) {
  return *bytes = 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* log) { return *log = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* bytes) {
  return *bytes = program->source.size() + 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  return std::memcpy(code, program->source.c_str(), program->source.size() + 1), NVRTC_SUCCESS;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*options*/,
                                void** /*values*/, unsigned /*count*/, cudaLibraryOption* /*library_options*/,
                                void** /*library_values*/, unsigned /*library_count*/) {
  if (has_fault("kernel_load")) return cudaErrorNoKernelImageForDevice;
  const std::string source = static_cast<const char*>(code);
  constexpr std::string_view opening = "__grid_constant__ const Words<";
  const std::size_t words = std::stoul(source.substr(source.find(opening) + opening.size()));
  require(words * sizeof(std::int64_t) <= 32764, "a kernel's arguments are too long");
  const std::string entry = "#ifndef __CUDACC_RTC__\nextern \"C\" void enter(const Words<" +
                            std::to_string(words) + ">* words) { run(*words); }\n#endif\n";
  void* loaded = dlopen(built(source + entry).c_str(), RTLD_NOW);
  require(loaded != nullptr, "a kernel does not load");
  *library = new CUlib_st{reinterpret_cast<decltype(CUlib_st::enter)>(dlsym(loaded, "enter")),
                          static_cast<CUlib_st::Thread*>(dlsym(loaded, "this_thread")), words,
                          source.find("team.across") != std::string::npos};
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return delete library, cudaSuccess; }

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = reinterpret_cast<cudaKernel_t>(library);
  return std::string_view(name) == "run" ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared*/, cudaStream_t stream) {
  if (const cudaError_t status = get_status(stream)) return status;
  // "launch N" lets N launches succeed.
  if (const char* fault = std::getenv("XGRAD_MOCK_FAULT");
      fault != nullptr && std::strncmp(fault, "launch ", 7) == 0) {
    const int remaining = std::atoi(fault + 7);
    setenv("XGRAD_MOCK_FAULT", remaining > 0 ? ("launch " + std::to_string(remaining - 1)).c_str() : "launch",
           1);
  }
  if (has_fault("launch")) return cudaErrorLaunchOutOfResources;
  if (has_fault("kernel_result")) return cudaSuccess;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > most_threads)
    return cudaErrorInvalidConfiguration;
  const auto& kernel = *static_cast<const CUlib_st*>(function);
  const auto* first = static_cast<const std::int64_t*>(arguments[0]);
  enqueue(stream, [&kernel, grid, block, words = std::vector(first, first + kernel.words)] {
    run(kernel, grid.x, block.x, words);
  });
  return cudaSuccess;
}
