#include "compile/gpu/bindings.hpp"

#include <algorithm>
#include <cstring>

#include "graph/residence.hpp"

namespace xg::compiler::gpu {

namespace cuda = kernels::cuda;

namespace {

constexpr Index status_words = sizeof(cuda::Status) / sizeof(Index);

}  // namespace

Bindings::Bindings(const Translation& translation, Room& room)
    : translation_(translation), room_(room), words_(status_words) {
  const cuda::Plan& plan = translation.plan;
  if (room.arena == nullptr && plan.arena_bytes > 0) room.arena = cuda::stream().allocate(plan.arena_bytes);
  for (const cuda::MemoryHandle& memory : {room.arena, room.table}) {
    if (memory != nullptr) cuda::stream().will_write(*memory);
  }
  addresses = plan.addresses(room.arena);
}

std::byte* Bindings::table() {
  if (room_.table == nullptr)
    room_.table =
        cuda::stream().allocate((status_words + std::ssize(translation_.ports)) * Index{sizeof(Index)});
  return room_.table->data;
}

void Bindings::read(const Port& port, const detail::Node& node, const kernels::Extent& used) {
  if (used.bytes() == 0) return;
  if (node.buffer == nullptr) {
    addresses.bases[port.memory] = table() + (words_.size() * sizeof(Index));
    std::memcpy(&words_.emplace_back(), node.as<std::byte>() + used.begin, used.bytes());
    return;
  }
  auto [memory, start] = detail::will_read_on_gpu(node, used);
  held_.push_back(std::move(memory));
  addresses.bases[port.memory] = start;
}

void Bindings::write(const Port& port, detail::Node& node, bool keeps_old) {
  if (node.size == 0) return;
  addresses.bases[port.memory] = detail::will_write_on_gpu(node, keeps_old).start;
  writes_.push_back({&node, port.memory});
}

void Bindings::run(const std::function<void(std::size_t& queued_step_count)>& enqueue,
                   const std::function<void()>& finish) {
  const cuda::Plan& plan = translation_.plan;
  std::size_t queued_step_count = 0;
  try {
    plan.checking([&] { enqueue(queued_step_count); });
    finish();
  } catch (const cuda::DeviceError& error) {
    const auto is_lost = [&](const Write& write) {
      const auto writer = plan.first_writers.find(write.memory);
      return writer != plan.first_writers.end() && writer->second < queued_step_count &&
             !detail::get_device_copy(*write.node)->is_host_current();
    };
    if (std::ranges::any_of(writes_, is_lost)) {
      for (const Write& write : writes_) detail::did_write_on_gpu(*write.node);
      fail("device",
           "the GPU failed while it was updating Variables, which may be partly updated: ", error.what());
    }
    for (const Write& write : writes_) {
      if (detail::get_device_copy(*write.node)->is_host_current()) write.node->buffer->drop_device_copy();
    }
    throw;
  }
  for (const Write& write : writes_) detail::did_write_on_gpu(*write.node);
}

void Bindings::send(bool has_status) {
  if (!has_status && std::ssize(words_) == status_words) return;
  const cuda::Status status{.failure = &cuda::stream().failure()};
  std::memcpy(words_.data(), &status, sizeof status);
  addresses.bases[0] = table();
  cuda::upload(table(), words_.data(), std::ssize(words_) * Index{sizeof(Index)});
}

}  // namespace xg::compiler::gpu
