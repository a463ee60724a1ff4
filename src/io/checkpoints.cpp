#include "xgrad/checkpoints.hpp"

#include <cstring>
#include <unordered_map>

#include "io/safetensors_header.hpp"
#include "io/text.hpp"
#include "xgrad/pointwise.hpp"

namespace xg {
namespace {

constexpr const char* version_key = "xgrad_checkpoint";
constexpr const char* version = "1";

bool is_for_one_gpu(std::string_view name) { return name.ends_with(cudnn_states_name); }

/// Pairs a file's entries with a State's Variables, and collects all that stands in the way.
class Loader {
 public:
  Loader(const io::InputFile& file, const io::SafetensorsHeader& header, const LoadOptions& options)
      : file_(file), header_(header), options_(options) {}

  LoadReport load(const State& state) {
    match(state);
    require_no_faults();
    std::vector<Tensor> values = io::read_tensors(file_, header_, entries_);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i].dtype() != targets_[i]->dtype()) values[i] = cast(values[i], targets_[i]->dtype());
      check_tie(i, values);
    }
    require_no_faults();
    for (std::size_t i = 0; i < values.size(); ++i) targets_[i]->assign(values[i]);
    return std::move(report_);
  }

 private:
  void match(const State& state) {
    const std::string prefix = options_.prefix.empty() ? "" : options_.prefix + '.';
    std::map<std::string_view, const io::StoredTensor*> unclaimed;
    for (const io::StoredTensor& stored : header_.tensors) {
      if (stored.name.starts_with(prefix)) unclaimed.emplace(stored.name, &stored);
    }
    std::vector<const Named*> absent;
    for (const Named& named : state) {
      const auto found = unclaimed.extract(prefix + named.name);
      if (is_for_one_gpu(named.name) && (!found || found.mapped()->shape != named.variable.shape())) continue;
      if (found) {
        pair(*found.mapped(), named.variable);
      } else {
        absent.push_back(&named);
      }
    }
    for (const Named* named : absent) {
      if (first_entry_.contains(named->variable.id())) continue;
      report_.missing.push_back(prefix + named->name);
      if (!options_.allow_missing) fault(report_.missing.back(), "is missing from the file");
    }
    for (const auto& entry : unclaimed) {
      if (is_for_one_gpu(entry.first)) continue;
      report_.extra.emplace_back(entry.first);
      if (!options_.allow_extra) fault(entry.first, "is extra: only the file has it");
    }
    if (entries_.empty() && state.size() > 0) faults_ << "\n  no name matches at all; is a prefix needed?";
  }

  void pair(const io::StoredTensor& stored, const Variable& variable) {
    if (stored.shape != variable.shape()) {
      fault(stored.name, "has shape ", stored.shape, " in the file and ", variable.shape(), " here");
    }
    if (stored.dtype != variable.dtype() && !options_.cast) {
      fault(stored.name, "is ", stored.dtype, " in the file and ", variable.dtype(),
            " here; {.cast = true} converts it");
    }
    first_entry_.emplace(variable.id(), entries_.size());
    entries_.push_back(stored);
    targets_.push_back(&variable);
  }

  void check_tie(std::size_t i, const std::vector<Tensor>& values) {
    const std::size_t first = first_entry_.at(targets_[i]->id());
    const Array& value = values[i].array();
    if (first == i || value.size == 0 ||
        std::memcmp(value.data, values[first].array().data, value.bytes()) == 0)
      return;
    fault(entries_[i].name, "is tied to ", io::excerpt(entries_[first].name),
          " here, and they differ in the file");
  }

  template <class... Parts>
  void fault(std::string_view name, const Parts&... parts) {
    ((faults_ << "\n  " << io::excerpt(name) << ' ') << ... << parts);
  }
  void require_no_faults() const {
    if (!faults_.view().empty()) file_.fail("it does not fit, and nothing was loaded:", faults_.view());
  }

  const io::InputFile& file_;
  const io::SafetensorsHeader& header_;
  const LoadOptions& options_;
  std::vector<io::StoredTensor> entries_;
  std::vector<const Variable*> targets_;                        // By entry.
  std::unordered_map<std::uint64_t, std::size_t> first_entry_;  // By Variable.
  std::ostringstream faults_;
  LoadReport report_;
};

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const State& state, const Metadata& metadata) {
  Metadata stamped = metadata;
  if (!stamped.emplace(version_key, version).second) {
    fail("save_checkpoint", "the metadata key ", version_key, " holds the format's version; choose another");
  }
  // Each Variable is read once, so that tied names agree even while another thread trains.
  std::unordered_map<std::uint64_t, Tensor> values;
  NamedTensors tensors;
  for (const auto& [name, variable] : state) {
    tensors.emplace(name, values.try_emplace(variable.id(), variable.value()).first->second);
  }
  io::write_safetensors("save_checkpoint", path, tensors, stamped);
}

LoadReport load_checkpoint(const std::filesystem::path& path, const State& state,
                           const LoadOptions& options) {
  const io::InputFile file("load_checkpoint", path);
  io::SafetensorsHeader header = io::read_header(file);
  if (const auto stamp = header.metadata.extract(version_key); stamp && stamp.mapped() != version) {
    file.fail("its format has version ", io::excerpt(stamp.mapped()), " and this xgrad reads version ",
              version, "; use a newer xgrad");
  }
  LoadReport report = Loader(file, header, options).load(state);
  report.metadata = std::move(header.metadata);
  return report;
}

}  // namespace xg
