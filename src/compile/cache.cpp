#include "compile/cache.hpp"

#include <algorithm>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"

namespace xg::compiler {
namespace {

// The cache is bounded by both. A call takes about six words.
constexpr std::size_t most_programs = 128;
constexpr std::size_t most_words = std::size_t{1} << 21;
// A graph holds its arena between runs.
constexpr std::size_t most_with_gpu_memory = 8;

/// How many calls the two have in common from the start.
std::size_t common_calls(const Cache::Entry& a, const Cache::Entry& b) {
  const auto words = std::ranges::mismatch(a.key.words, b.key.words).in1 - a.key.words.begin();
  const std::size_t calls = std::min<std::size_t>(
      std::ranges::upper_bound(a.key_ends, words) - a.key_ends.begin(), b.key_ends.size());
  for (std::size_t i = 0; i < calls; ++i) {
    const Instruction& call = a.recorded.instructions[i];
    if (!call.is_view && call.bound == none && !call.op->same_as(*b.recorded.instructions[i].op)) return i;
  }
  return calls;
}

}  // namespace

Cache::Lease::~Lease() {
  const std::scoped_lock lock(cache_.mutex_);
  if (entry_->idle.size() < entry_->idle.capacity()) entry_->idle.push_back(std::move(machine_));
}

std::shared_ptr<Cache::Entry> Cache::build(const Segment& segment, Sweeps& sweeps,
                                           std::span<const Tensor> results) const {
  sweeps.complete();
  auto entry = std::make_shared<Entry>();
  entry->key = sweeps.known_key();
  entry->recorded = segment.program(results);
  for (const Segment::Call& call : segment.calls) entry->key_ends.push_back(call.words_end);
  for (Instruction& call : entry->recorded.instructions) {
    // Users' ops may hold anything, so the cache keeps only their names.
    if (call.op != nullptr && !call.op->traits().pure) call.op = stand_in_for(*call.op);
  }
  entry->program = entry->recorded;
  optimise(entry->program, options, false);
  return entry;
}

std::string Cache::reason_for(const Entry& entry) const {
  if (entries_.empty()) return "it was the first call";
  const Entry& closest = **std::ranges::max_element(
      entries_, {}, [&](const auto& other) { return common_calls(entry, *other); });
  const std::size_t at = common_calls(entry, closest);
  const auto call = [&](const Program& program) {
    return at < program.instructions.size() ? '`' + describe(program, program.instructions[at]) + '`'
                                            : "the end";
  };
  const std::string before = call(closest.recorded);
  const std::string now = call(entry.recorded);
  if (at == entry.key_ends.size() && at == closest.key_ends.size())
    return "other results were still held, or the number of threads or the device changed";
  return "op " + std::to_string(at) +
         (before == now ? ", " + now + ", has other settings" : " was " + before + " and is now " + now);
}

std::shared_ptr<const Cache::Entry> Cache::newest() const {
  const std::scoped_lock lock(mutex_);
  return entries_.empty() ? nullptr : entries_.front();
}

void Cache::rest_older_programs() {
  if (entries_.size() <= most_with_gpu_memory) return;
  for (const auto& machine : (*std::next(entries_.begin(), most_with_gpu_memory))->idle)
    machine->release_gpu_memory();
}

Cache::Lease Cache::lease(const Segment& segment, Sweeps& sweeps, std::span<const Tensor> results) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const auto& entry) {
    return entry->key.words.size() == segment.words.size() && entry->key.starts_with(segment);
  });
  const bool reorders = found == entries_.end() || found != entries_.begin();
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    std::shared_ptr<Entry> entry = build(segment, sweeps, results);
    entry->reason = reason_for(*entry);
    entries_.push_front(std::move(entry));
    ++built_;
    words_ += segment.words.size();
    for (; entries_.size() > most_programs || (words_ > most_words && entries_.size() > 2);
         entries_.pop_back())
      words_ -= entries_.back()->key.words.size();
  }

  if (reorders) rest_older_programs();

  const std::shared_ptr<Entry>& entry = entries_.front();
  if (entry->idle.empty()) {
    // Room for it to come back to, so that a lease ends with no allocation.
    entry->idle.reserve(entry->idle.capacity() + 1);
    entry->idle.push_back(std::make_unique<Machine>(entry->program));
  }
  std::unique_ptr<Machine> machine = std::move(entry->idle.back());
  entry->idle.pop_back();
  return {*this, entry, std::move(machine)};
}

CompileReport Cache::report() const {
  const std::scoped_lock lock(mutex_);
  if (entries_.empty()) return {};
  const Entry& entry = *entries_.front();
  CompileReport report = entry.idle.empty() ? Machine(entry.program).report() : entry.idle.back()->report();
  report.programs = built_;
  report.reason = entry.reason;
  return report;
}

}  // namespace xg::compiler
