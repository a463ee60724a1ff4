#include <charconv>

#include "io/csv_cells.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "xgrad/csv.hpp"

namespace xg {
namespace {

template <class T>
void write_rows(io::AtomicFile& file, const Tensor& values, Index columns, char delimiter) {
  Index written = 0;
  for (const T value : values.to_vector<T>()) {
    std::array<char, 32> text;
    char* end = std::to_chars(text.data(), text.data() + text.size() - 1, value).ptr;
    *end++ = ++written % columns == 0 ? '\n' : delimiter;
    file.write({text.data(), end});
  }
}

}  // namespace

void save_csv(const std::filesystem::path& path, const Tensor& values,
              const std::vector<std::string>& names) {
  constexpr std::string_view op = "save_csv";
  const Index columns = values.rank() == 2 ? values.size(1) : 1;
  if (values.rank() < 1 || values.rank() > 2 || columns == 0)
    fail(op, "shape ", values.shape(),
         " is neither a vector nor a matrix with columns; reshape it, or use save_npy");
  if (!names.empty() && std::ssize(names) != columns)
    fail(op, "there are ", names.size(), " names for the ", columns, " columns of shape ", values.shape());
  const char delimiter = io::equal_but_for_case(path.extension().string(), ".tsv") ? '\t' : ',';

  io::AtomicFile file(op, path);
  // load_csv gives these names to a file with no header, and would read them back as a row.
  bool has_names = false;
  for (std::size_t i = 0; i < names.size(); ++i) has_names |= names[i] != std::to_string(i);
  for (const std::string& name : std::span(names).first(has_names ? names.size() : 0)) {
    file.write(io::csv_cell(name) + (&name == &names.back() ? '\n' : delimiter));
  }
  switch (values.dtype()) {
    case DType::f64: write_rows<double>(file, values, columns, delimiter); break;
    case DType::f32:
    case DType::f16:
    case DType::bf16: write_rows<float>(file, values, columns, delimiter); break;
    case DType::u64: write_rows<std::uint64_t>(file, values, columns, delimiter); break;
    default: write_rows<std::int64_t>(file, values, columns, delimiter);
  }
  file.commit();
}

}  // namespace xg
