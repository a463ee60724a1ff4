// Each case runs in a process of its own, with the XGRAD_DEVICE that its name starts with.
#include <unistd.h>

#include <cstdio>

#include "support.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/device.hpp"
#include "xgrad/matmul.hpp"

namespace xg {
namespace {

Tensor large_product() { return matmul(ones({512, 512}), ones({512, 512})); }

}  // namespace

TEST_CASE("auto runs on the CPU in silence") {
  std::fflush(nullptr);
  std::FILE* heard = std::tmpfile();
  const std::array outputs{dup(1), dup(2)};
  for (const int stream : {1, 2}) dup2(fileno(heard), stream);
  const double eager = number(mean(large_product()));
  const double compiled = number(mean(compile(large_product)()));
  std::fflush(nullptr);
  for (const int stream : {1, 2}) dup2(outputs[stream - 1], stream);
  CHECK(lseek(fileno(heard), 0, SEEK_END) == 0);
  std::fclose(heard);
  CHECK(eager == 512);
  CHECK(compiled == 512);
  CHECK_FALSE(has_gpu());
  CHECK(describe_gpu().starts_with("no GPU: "));
  CHECK_FAILS("no GPU can be used", OnDevice(Device::cuda));

  const DeviceReport report;
  large_product();
  CHECK(printed(report).find("1  matmul: CPU") != std::string::npos);
}

TEST_CASE("cuda says why there is no GPU") {
  CHECK_FAILS("[device] no GPU can be used: ", large_product());
  CHECK_FAILS("no GPU can be used", compile(large_product)());
  const OnDevice instead(Device::cpu);
  CHECK(number(mean(large_product())) == 512);
}

TEST_CASE("tpu is not a device") {
  CHECK_FAILS("XGRAD_DEVICE is \"tpu\"; it must be auto, cpu or cuda", large_product());
}

}  // namespace xg
