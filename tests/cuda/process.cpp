// The GPU and the rest of the process: the locale, the current device, MPI ranks, `fork` and `exit`. Each
// case opens the GPU in a child of its own.
#include <cuda_runtime_api.h>

#include <locale>
#include <thread>

#include "common.hpp"
#include "subprocess.hpp"
#include "xgrad/optimizers.hpp"

namespace xg {
namespace {

/// Has enough work to go to the GPU automatically. Each element is 512.
Tensor multiply_large() { return matmul(ones({512, 512}), ones({512, 512})); }

Tensor compute_on_gpu() {
  const DeviceReport report;
  Tensor result = multiply_large();
  CHECK(calls(report, "matmul", "cuBLASLt") == 1);
  return result;
}

int get_current_device() {
  int index = -1;
  cudaGetDevice(&index);
  return index;
}

int count_devices() {
  int count = 0;
  cudaGetDeviceCount(&count);
  return count;
}

}  // namespace

TEST_CASE("the global locale does not reach kernel source") {
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  check_in_subprocess([] {
    std::locale::global(std::locale(std::locale::classic(), new Punctuation));
    check_same_on_both(
        [] {
          seed(3);
          return Tensors{softmax(randn({4, 9}), -1)};
        },
        1e-6);
  });
}

TEST_CASE("a static destructor can read and compute") {
  struct FinalReader {
    ~FinalReader() {
      if (number(mean(result + multiply_large())) != 1024 || number(mean(traced(result))) != 512 * 512 * 512)
        std::_Exit(1);
      if (number(mean(compile([](const Tensor& x) { return relu(x) + 1; })(result))) != 513) std::_Exit(2);
    }
    Tensor result;
    std::function<Tensor(const Tensor&)> traced;
  };
  check_in_subprocess([] {
    static FinalReader reader;
    reader.result = compute_on_gpu();
    reader.traced = trace([](const Tensor& x) { return matmul(x, x); }, reader.result);
    CHECK(number(mean(reader.traced(reader.result))) == 512 * 512 * 512);
  });
}

TEST_CASE("a forked child reads the GPU's values and continues on the CPU") {
  check_in_subprocess([] {
    const Variable weight(ones({512, 512}));
    const auto update = [&] { weight.assign(matmul(weight, ones({512, 512})) / 256); };
    const auto compiled = compile(update);
    const auto traced = trace(update);
    compiled();
    traced();
    const Tensor result = compute_on_gpu();
    dropout(ones({1 << 20}), 0.5);
    const auto continue_training = [&] {
      CHECK(number(mean(result)) == 512);
      update();
      compiled();
      traced();
      CHECK(number(mean(weight)) == 32);
      seed(1);
      CHECK(std::abs(number(mean(dropout(ones({1 << 20}), 0.5))) - 1) < 0.01);
    };
    check_in_subprocess([&] {
      continue_training();
      CHECK(describe_gpu().contains("fork"));
      CHECK_FAILS("fork", OnDevice(Device::cuda));
    });
    continue_training();
    CHECK(has_gpu());
  });
}

TEST_CASE("the program's current device is neither used nor changed") {
  check_in_subprocess([] {
    if (count_devices() < 2) return;
    const Tensor result = compute_on_gpu();
    const auto compute_beside = [&] {
      cudaSetDevice(1);
      const auto step = compile([](const Tensor& x) { return mean(relu(matmul(x, x))); });
      for (int call = 0; call < 4; ++call)
        CHECK(number(on(Device::cuda, [&] { return step(result); })) == 0x1p27);
      CHECK(number(on(Device::cuda, [&] { return mean(relu(result)); })) == 512);
      synchronize();
      release_cached_memory();
      CHECK(get_current_device() == 1);
    };
    compute_beside();
    std::jthread(compute_beside).join();
  });
}

TEST_CASE("each MPI rank takes its own GPU, unless the program selected one") {
  for (const bool selects_device : {false, true}) {
    check_in_subprocess([&] {
      setenv("OMPI_COMM_WORLD_LOCAL_RANK", "3", 1);
      if (selects_device) cudaSetDevice(0);
      CHECK(number(mean(compute_on_gpu())) == 512);
      CHECK(describe_gpu().contains(std::format("device {},", selects_device ? 0 : 3 % count_devices())));
    });
  }
}

}  // namespace xg
