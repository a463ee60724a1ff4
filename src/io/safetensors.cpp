#include "xgrad/safetensors.hpp"

#include <algorithm>

#include "graph/node.hpp"
#include "io/safetensors_header.hpp"
#include "io/stored.hpp"
#include "io/text.hpp"
#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/parallel.hpp"

namespace xg {

std::vector<Tensor> io::read_tensors(const InputFile& file, const SafetensorsHeader& header,
                                     std::span<const StoredTensor> chosen) {
  // Copying from the page cache is the work, so threads share the bytes of all tensors evenly.
  std::vector<Tensor> tensors;
  std::vector<Index> starts{0};
  for (const StoredTensor& stored : chosen) {
    tensors.push_back(detail::uninitialized(stored.shape, stored.dtype));
    starts.push_back(starts.back() + stored.bytes());
  }
  const auto read = [&](Index begin, Index end) {
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const Index first = std::max(begin, starts[i]) - starts[i];
      const Index count = std::min(end, starts[i + 1]) - starts[i] - first;
      if (count <= 0) continue;
      const std::span bytes(detail::node_of(tensors[i]).as<std::uint8_t>() + first, count);
      file.read(header.size + chosen[i].offset + first, count, bytes.data());
      if (chosen[i].dtype == DType::boolean) normalize_bools(bytes);
    }
  };
  kernels::parallel_for(starts.back(), kernels::streaming_time(starts.back()), read, kernels::cache_line);
  return tensors;
}

void io::write_safetensors(std::string_view op, const std::filesystem::path& path,
                           const NamedTensors& tensors, const Metadata& metadata) {
  SafetensorsHeader header{.tensors = {}, .metadata = metadata};
  // The widest elements go first, which keeps every tensor aligned.
  Index offset = 0;
  for (const Index width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (!tensor.defined())
        fail(op, "the Tensor called ", excerpt(name), " is empty: it was never assigned");
      if (size_of(tensor.dtype()) != width) continue;
      header.tensors.push_back({name, tensor.dtype(), tensor.shape(), offset});
      offset += header.tensors.back().bytes();
    }
  }
  AtomicFile file(op, path);
  write_header(file, header);
  for (const StoredTensor& stored : header.tensors) {
    const kernels::Packed elements(tensors.at(stored.name).array());
    file.write({elements.as<char>(), static_cast<std::size_t>(stored.bytes())});
  }
  file.commit();
}

Tensor TensorFile::operator[](const std::string& name) const {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  std::string present;
  for (const auto& entry : tensors) present += (present.empty() ? "" : ", ") + io::excerpt(entry.first);
  fail("TensorFile", "there is no tensor called ", io::excerpt(name), "; it has ",
       present.empty() ? "none" : present);
}

TensorFile load_safetensors(const std::filesystem::path& path) {
  const io::InputFile file("load_safetensors", path);
  io::SafetensorsHeader header = io::read_header(file);
  std::vector<Tensor> tensors = io::read_tensors(file, header, header.tensors);
  TensorFile loaded{.tensors = {}, .metadata = std::move(header.metadata)};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    loaded.tensors.emplace(std::move(header.tensors[i].name), std::move(tensors[i]));
  }
  return loaded;
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata) {
  io::write_safetensors("save_safetensors", path, tensors, metadata);
}

}  // namespace xg
