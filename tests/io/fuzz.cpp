// A libFuzzer target for the reader of the format that XGRAD_FUZZ_FORMAT names. fuzz.py builds and runs it.
#include "scratch_folder.hpp"
#include "xgrad/csv.hpp"
#include "xgrad/npy.hpp"
#include "xgrad/onnx.hpp"
#include "xgrad/runtime.hpp"

namespace {

void load(const std::filesystem::path& path, std::string_view format, std::size_t size) {
  if (format == "npy") xg::load_npy(path);
  if (format == "npz") xg::load_npz(path);
  if (format == "safetensors") xg::load_safetensors(path);
  if (format == "onnx") xg::load_onnx(path);
  if (format != "csv") return;
  const std::array<xg::CsvOptions, 4> options{{
      {},
      {.columns = {"b", "a"}, .dtype = xg::DType::i32, .missing = 0},
      {.dtype = xg::DType::f64, .decimal = ',', .comment = '#', .skip_lines = 1, .skip_footer = 1},
      {.dtype = xg::DType::boolean, .header = true, .skip_rows = 1, .encoding = "WINDOWS-1252"},
  }};
  xg::load_csv(path, options[size % options.size()]);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const xg::ScratchFolder folder;
  static const std::string format = std::getenv("XGRAD_FUZZ_FORMAT");
  xg::set_threads(1);
  std::filesystem::remove(folder / "input");  // Truncating it would make some file systems flush.
  try {
    load(xg::written(folder / "input", {data, size}), format, size);
  } catch (const xg::Error&) {
    // Refusing the file is right. A crash, a leak, a hang or any other exception is not.
  }
  return 0;
}
