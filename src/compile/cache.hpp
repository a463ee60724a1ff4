#pragma once
#include <list>
#include <mutex>

#include "compile/machine.hpp"
#include "compile/sweeps.hpp"

namespace xg::compiler {

/// The programs of one compiled function, newest first. Any number of threads may use it.
class Cache {
 public:
  struct Entry {
    KnownKey key;
    std::vector<std::uint32_t> key_ends;  ///< By instruction of `recorded`.
    Program recorded, program;
    std::string reason;
    std::vector<std::unique_ptr<Machine>> idle;
  };

  /// A machine of its own for one run.
  class Lease {
   public:
    Lease(Cache& cache, std::shared_ptr<Entry> entry, std::unique_ptr<Machine> machine)
        : cache_(cache), entry_(std::move(entry)), machine_(std::move(machine)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    const Program& program() const { return entry_->program; }
    Machine& machine() const { return *machine_; }

   private:
    Cache& cache_;
    std::shared_ptr<Entry> entry_;
    std::unique_ptr<Machine> machine_;
  };

  explicit Cache(const CompileOptions& chosen) : options(chosen) {}

  /// The program for a segment whose key is complete. It is built if there is none.
  Lease lease(const Segment& segment, Sweeps& sweeps, std::span<const Tensor> results);
  /// The one that ran last, if any.
  std::shared_ptr<const Entry> newest() const;
  CompileReport report() const;

  const CompileOptions options;

 private:
  std::shared_ptr<Entry> build(const Segment& segment, Sweeps& sweeps, std::span<const Tensor> results) const;
  std::string reason_for(const Entry& entry) const;
  void rest_older_programs();

  mutable std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;
  Index built_ = 0;
  std::size_t words_ = 0;
};

}  // namespace xg::compiler
