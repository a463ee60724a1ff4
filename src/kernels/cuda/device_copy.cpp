#include "kernels/cuda/device_copy.hpp"

#include "kernels/cuda/gpu.hpp"

namespace xg::kernels::cuda {
namespace {

constinit std::mutex registry_mutex;

std::list<DeviceCopy*>& get_registry() {
  static auto& copies = *new std::list<DeviceCopy*>;  // Never destroyed: static Tensors may outlive it.
  return copies;
}

}  // namespace

DeviceCopy::DeviceCopy(std::span<std::byte> host, MemoryHandle memory)
    : host_(host), memory_(std::move(memory)) {
  const std::scoped_lock lock(registry_mutex);
  registration_ = get_registry().insert(get_registry().end(), this);
}

DeviceCopy::~DeviceCopy() {
  const std::scoped_lock lock(registry_mutex);
  get_registry().erase(registration_);
}

bool DeviceCopy::is_host_current() {
  const std::scoped_lock lock(mutex_);
  return host_state_ == HostState::current;
}

void DeviceCopy::invalidate_host() {
  const std::scoped_lock lock(mutex_);
  was_computed_on_gpu_ = true;
  host_state_ = HostState::stale;
}

void DeviceCopy::download_elements() {
  stream().will_read(*memory_);
  download(host_.data(), memory_->data, std::ssize(host_));
}

void DeviceCopy::sync_to_host() {
  const std::scoped_lock lock(mutex_);
  if (host_state_ != HostState::current) download_elements();
  host_state_ = HostState::current;
}

void DeviceCopy::back_up_all() {
  registry_mutex.lock();
  for (DeviceCopy* copy : get_registry()) {
    copy->mutex_.lock();
    if (copy->host_state_ != HostState::stale) continue;
    try {
      copy->download_elements();
      copy->host_state_ = HostState::backed_up;
    } catch (const std::exception&) {
      continue;  // Neither `fork` nor `exit` can report it. A later read does.
    }
  }
}

void DeviceCopy::finish_backups(HostState state) {
  for (DeviceCopy* copy : get_registry()) {
    if (copy->host_state_ == HostState::backed_up) copy->host_state_ = state;
    copy->mutex_.unlock();
  }
  registry_mutex.unlock();
}

void DeviceCopy::adopt_backups() { finish_backups(HostState::current); }
void DeviceCopy::discard_backups() { finish_backups(HostState::stale); }

}  // namespace xg::kernels::cuda
