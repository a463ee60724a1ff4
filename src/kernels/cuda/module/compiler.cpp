#include "kernels/cuda/module/compiler.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "prelude_text.hpp"

namespace xg::kernels::cuda {
namespace {

nvrtcResult destroy_program(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

/// NVRTC opens its builtins by name, and the library in some wheels has no run path with which to find them.
/// If this fails too, the compilation reports it.
void load_builtins() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor), "get NVRTC's version");
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&nvrtcVersion), &library);
  const std::string name = std::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(std::filesystem::path(library.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

}  // namespace

std::vector<char> compile_kernel(const std::string& source, int architecture) {
  static std::once_flag builtins_loaded;
  std::call_once(builtins_loaded, load_builtins);
  const auto program = created<Owned<nvrtcProgram, destroy_program>>(
      "start a program", nvrtcCreateProgram, source.c_str(), "xgrad.cu", 0, nullptr, nullptr);
  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  // Each pass over a row computes its elements again, and must get the same bits. Formulas fuse by name.
  const std::array options{target.c_str(), "--fmad=false", "--disable-warnings", "--std=c++17",
                           "--device-as-default-execution-space"};
  std::size_t bytes = 0;
  if (nvrtcCompileProgram(program.get(), options.size(), options.data()) != NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program.get(), &bytes), "size the log");
    std::vector<char> log(bytes + 1);
    check(nvrtcGetProgramLog(program.get(), log.data()), "read the log");
    throw_error("nvrtc", "cannot compile a kernel: {}", log.data());
  }
  check(nvrtcGetCUBINSize(program.get(), &bytes), "size a kernel");
  std::vector<char> code(bytes);
  check(nvrtcGetCUBIN(program.get(), code.data()), "read a kernel");
  return code;
}

KernelCache::KernelCache(int architecture) : architecture_(architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count), "count architectures");
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()), "list architectures");
  if (!std::ranges::contains(known, architecture))
    throw_error("nvrtc", "this version cannot compile for the GPU, which is sm_{}", architecture);
}

cudaKernel_t KernelCache::find(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(source); found != entries_.end()) return found->second.kernel;
  Entry entry;
  entry.code = compile_kernel(prelude_text + source, architecture_);
  entry.library = created<decltype(entry.library)>("load a kernel", cudaLibraryLoadData, entry.code.data(),
                                                   nullptr, nullptr, 0U, nullptr, nullptr, 0U);
  check(cudaLibraryGetKernel(&entry.kernel, entry.library.get(), "run"), "find a kernel");
  return entries_.emplace(source, std::move(entry)).first->second.kernel;
}

}  // namespace xg::kernels::cuda
