#include "kernels/cuda/module/allocator.hpp"

namespace xg::kernels::cuda {

Allocator::Shelf::node_type Allocator::make(const Kind& kind) {
  Shelf fresh;
  Block& block = *fresh.emplace(kind, std::make_unique<Block>())->second;
  block.bytes = kind.second;
  void* data = nullptr;
  check(cudaMalloc(&data, block.bytes),
        std::format("get {} bytes of GPU memory, with {} in use", block.bytes, use().live));
  block.owner.reset(data);
  block.data = static_cast<std::byte*>(data);
  return fresh.extract(fresh.begin());
}

std::shared_ptr<Block> Allocator::take(cudaStream_t stream, Index bytes) {
  const Index step = size_step(bytes, 512);
  const Kind kind(stream, std::max<Index>((bytes + step - 1) / step, 1) * step);
  // A block keeps its node of the shelf, so that giving it back cannot fail.
  struct Loan {
    explicit Loan(Allocator& lender) : allocator(lender) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (!entry.empty()) allocator.give(std::move(entry));
    }
    Allocator& allocator;
    Shelf::node_type entry;
  };
  const auto loan = std::make_shared<Loan>(*this);
  std::unique_lock lock(mutex_);
  if (const auto after = free_.upper_bound(kind); after != free_.begin() && std::prev(after)->first == kind) {
    loan->entry = free_.extract(std::prev(after));
    use_.cached -= kind.second;
  } else {
    lock.unlock();
    loan->entry = make(kind);
    lock.lock();
  }
  use_.live += kind.second;
  use_.peak = std::max(use_.peak, use_.live);
  return {loan, loan->entry.mapped().get()};
}

void Allocator::give(Shelf::node_type entry) noexcept {
  const std::scoped_lock lock(mutex_);
  use_.live -= entry.key().second;
  use_.cached += entry.key().second;
  free_.insert(std::move(entry));
}

MemoryUse Allocator::use() {
  const std::scoped_lock lock(mutex_);
  return use_;
}

void Allocator::release_cached() {
  const std::scoped_lock lock(capturing, mutex_);
  if (!free_.empty()) check(cudaDeviceSynchronize(), "wait for the GPU");
  free_.clear();
  use_.cached = 0;
  use_.peak = use_.live;
}

}  // namespace xg::kernels::cuda
