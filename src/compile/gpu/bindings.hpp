#pragma once
#include "compile/gpu/translate.hpp"

namespace xg::compiler::gpu {

/// The addresses of one run. Single numbers that are on the host go over together, behind the status.
class Bindings {
 public:
  /// The memory of a plan's own. It is allocated when a run first needs it.
  struct Room {
    kernels::cuda::MemoryHandle arena, table;
  };

  Bindings(const Translation& translation, Room& room);

  void read(const Port& port, const detail::Node& node, const kernels::Extent& used);
  /// The node is one that nobody else can see. It comes before any read, since it may move the elements.
  void write(const Port& port, detail::Node& node, bool keeps_old);
  /// Sends the numbers, and with `has_status` a clean status.
  void send(bool has_status);

  /// Calls `enqueue`, which counts the steps that it has queued, and `finish` if the plan's checks pass.
  /// Then commits the writes. After a DeviceError, every node that was written in place has its old value.
  void run(
      const std::function<void(std::size_t& queued_step_count)>& enqueue,
      const std::function<void()>& finish = [] {});

  kernels::cuda::Addresses addresses;

 private:
  struct Write {
    const detail::Node* node;
    int memory;
  };

  std::byte* table();

  const Translation& translation_;
  Room& room_;
  std::vector<Write> writes_;
  std::vector<Index> words_;
  std::vector<kernels::cuda::MemoryHandle> held_;
};

}  // namespace xg::compiler::gpu
