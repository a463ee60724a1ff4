#include "graph/placement.hpp"

#include <cstdlib>
#include <iomanip>
#include <ostream>

namespace xg {

namespace cuda = kernels::cuda;

namespace {

constexpr int no_override = -1;
constinit thread_local int override_device = no_override;

Device default_device() {
  const char* set = std::getenv("XGRAD_DEVICE");
  const std::string_view name = set != nullptr && *set != '\0' ? set : "auto";
  if (name != "auto" && name != "cpu" && name != "cuda")
    fail("device", "XGRAD_DEVICE is \"", name, "\"; it must be auto, cpu or cuda");
  const Device device = name == "cuda"                         ? Device::cuda
                        : name == "auto" && cuda::has_driver() ? Device::automatic
                                                               : Device::cpu;
  detail::calls_are_placed = device != Device::cpu;
  return device;
}

/// For what can change placement after the environment has settled it.
void keep_placing_calls() {
  detail::chosen_device();
  detail::calls_are_placed = true;
}

}  // namespace

Device detail::chosen_device() {
  static const Device usual = default_device();
  const Device device = override_device != no_override ? static_cast<Device>(override_device) : usual;
  const cuda::State state = cuda::process_state.load(std::memory_order_relaxed);
  const bool is_available = state == cuda::State::running && cuda::has_driver();
  return state == cuda::State::exiting || (device == Device::automatic && !is_available) ? Device::cpu
                                                                                         : device;
}

bool detail::is_on_gpu(const Tensor& x) {
  if (!calls_are_placed.load(std::memory_order_relaxed) || node_of(x).state != Node::State::ready)
    return false;
  const Device device = chosen_device();
  return device == Device::cuda || (device == Device::automatic && is_from_gpu(node_of(x)));
}

OnDevice::OnDevice(Device device) : outer_(override_device) {
  if (device == Device::cuda) cuda::stream();
  keep_placing_calls();
  override_device = static_cast<int>(device);
}

OnDevice::~OnDevice() { override_device = outer_; }

bool has_gpu() { return cuda::backend() != nullptr; }

std::string describe_gpu() {
  return has_gpu() ? cuda::backend()->description() : "no GPU: " + cuda::get_unavailable_reason();
}

void allow_tf32(bool allowed) { cuda::tf32_is_allowed = allowed; }

void synchronize() {
  if (cuda::is_open()) cuda::stream().synchronize();
}

MemoryUse gpu_memory_use() { return cuda::is_open() ? cuda::backend()->memory_use() : MemoryUse(); }

DeviceReport::DeviceReport() : tally_(std::make_unique<cuda::Tally>()) {
  keep_placing_calls();
  tally_->outer = std::exchange(cuda::tally(), tally_.get());
}

DeviceReport::~DeviceReport() {
  cuda::Tally** link = &cuda::tally();
  while (*link != tally_.get()) link = &(*link)->outer;
  *link = tally_->outer;
}

std::vector<DeviceReport::Row> DeviceReport::rows() const {
  std::vector<Row> rows;
  rows.reserve(tally_->calls.size());
  for (const auto& [key, calls] : tally_->calls) rows.push_back({key.first, std::string(key.second), calls});
  return rows;
}

Index DeviceReport::bytes_to_gpu() const { return tally_->uploaded; }
Index DeviceReport::bytes_to_host() const { return tally_->downloaded; }
Index DeviceReport::graph_launches() const { return tally_->graph_launches; }

std::ostream& operator<<(std::ostream& out, const DeviceReport& report) {
  for (const auto& [op, runner, calls] : report.rows())
    out << std::setw(8) << calls << "  " << op << ": " << runner << '\n';
  return out << report.bytes_to_gpu() << " bytes to the GPU, " << report.bytes_to_host() << " to the host, "
             << report.graph_launches() << " graph launches\n";
}

}  // namespace xg
