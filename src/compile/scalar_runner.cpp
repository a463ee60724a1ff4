// A run of arithmetic on single floats, as code for a small machine. Calling a kernel for each would
// take far longer than the arithmetic, so sums and products merge into one kind of operation,
// a * b + c * d, whose first operand often comes straight from the last result's register.
#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "compile/runner.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

using Slot = std::uint32_t;
constexpr Slot one = 0;
constexpr Slot minus_zero = 1;  // Adding it changes nothing, not even the sign of a zero.

const ops::Pointwise& pointwise(const Instruction& instruction) {
  return static_cast<const ops::Pointwise&>(*instruction.op);
}

/// `sign * left * right`. If a factor that gates is zero, so is the product, as in `chain`.
struct Term {
  Slot left = minus_zero, right = one;
  std::int8_t sign = 1;
  bool left_gates = false, right_gates = false;

  Term swapped() const { return {right, left, sign, right_gates, left_gates}; }
};

/// Each writes the next slot, or for a batch the next few.
struct Operation {
  enum Kind : std::uint8_t { sum, sum_from_last, function, function_of_last, formula, batch };
  Kind kind;
  Term first{}, second{};
  std::uint32_t extra = 0;  ///< Into the list for its kind.
};

template <class T>
class ScalarRunner : public Runner {
 public:
  ScalarRunner(const Program& program, const Stage& stage, const Memory& memory)
      : instruction_count_(stage.instructions.size()) {
    Assembler(*this, program, stage, memory).run();
  }

  void run(const Frame& /*frame*/, bool timed) override {
    const Stopwatch watch(timed ? &seconds_ : nullptr);
    T* const slots = slots_.data();
    for (const auto& [address, slot] : loads_) slots[slot] = *reinterpret_cast<const T*>(address.at(0));
    T* next = slots + first_computed_;
    T last = 0;
    for (const Operation& operation : code_) {
      const auto& [kind, first, second, extra] = operation;
      if (kind <= Operation::sum_from_last) [[likely]] {
        const T factor = slots[first.right] * first.sign;
        const T rest = slots[second.left] * (slots[second.right] * second.sign);
        if (kind == Operation::sum)
          last = *static_cast<volatile T*>(&slots[first.left]);  // A branch, not a blend that waits for both.
        last = (last * factor) + rest;
        if (std::isnan(last)) [[unlikely]]
          last = gated(first) + gated(second);
      } else if (kind == Operation::function_of_last) {
        last = functions_[extra](last);
      } else {
        next = run_rare(operation, next);
        last = *next;
      }
      *next++ = last;
    }
    for (const auto& [address, slot] : stores_) *reinterpret_cast<T*>(address.at(0)) = slots[slot];
  }

  void report(std::vector<KernelTime>& times) const override {
    times.push_back({std::to_string(instruction_count_) + " scalar ops", seconds_});
  }

 private:
  /// One function on many values that were all ready at once.
  struct Batch {
    kernels::Formula::Loops loops;
    std::vector<Slot> arguments;
  };

  T gated(const Term& term) const {
    const bool closed =
        (term.left_gates && slots_[term.left] == 0) || (term.right_gates && slots_[term.right] == 0);
    return closed ? 0 : term.sign * slots_[term.left] * slots_[term.right];
  }

  /// Returns the last slot that it wrote.
  [[gnu::noinline]] T* run_rare(const Operation& operation, T* next) {
    const auto& [kind, first, second, extra] = operation;
    if (kind == Operation::function) *next = functions_[extra](slots_[first.left]);
    if (kind == Operation::formula)
      formulas_[extra].one(next, &slots_[first.left], &slots_[first.right], &slots_[second.left]);
    if (kind != Operation::batch) return next;
    const auto& [loops, arguments] = batches_[extra];
    std::ranges::transform(arguments, next, [&](Slot slot) { return slots_[slot]; });
    loops.rows({1, std::ssize(arguments), next, 0, {{{next, 0, false}}}});
    return next + arguments.size() - 1;
  }

  class Assembler {
   public:
    Assembler(ScalarRunner& out, const Program& program, const Stage& stage, const Memory& memory)
        : out_(out), program_(program), stage_(stage), memory_(memory) {}

    void run() {
      std::unordered_map<Id, Index> made_at;
      for (Index i = 0; i < std::ssize(stage_.instructions); ++i) {
        const Instruction& instruction = stage_.instructions[i];
        for (const Id input : instruction.inputs) {
          if (!made_at.contains(program_.root_of(input)) &&
              terms_.try_emplace(key(input), Term{next_}).second) {
            out_.loads_.emplace_back(memory_.address_of(program_, input), next_++);
          }
          ++readers_[key(input)];
        }
        if (instruction.inputs.size() == 1 && pointwise(instruction).cost() > 1) {
          const auto made = made_at.find(program_.root_of(instruction.inputs[0]));
          by_readiness_[instruction.op.get()].emplace(made == made_at.end() ? -1 : made->second,
                                                      &instruction);
        }
        made_at[instruction.outputs[0]] = i;
      }
      out_.first_computed_ = next_;
      for (const Id value : stage_.escaping) ++readers_[key(value)];
      for (Index i = 0; i < std::ssize(stage_.instructions); ++i) {
        if (!terms_.contains(key(stage_.instructions[i].outputs[0]))) translate(stage_.instructions[i], i);
      }
      for (const Id value : stage_.escaping)
        out_.stores_.emplace_back(memory_.address_of(program_, value), slot_of(value));
      out_.slots_.resize(next_);
      out_.slots_[one] = 1;
      out_.slots_[minus_zero] = -T{0};
    }

   private:
    std::int64_t key(Id value) const {
      // A view of a lone element is that element, whatever offset is bound.
      const Id shift = program_.root(value).layout.size == 1 ? none : program_.values[value].shift;
      return (std::int64_t{shift} << 32) + program_.root_of(value);
    }

    Slot emit(Operation operation) {
      out_.code_.push_back(operation);
      return next_++;
    }
    bool is_last(Slot slot) const { return slot == next_ - 1 && !out_.code_.empty(); }

    Slot emit_sum(Term a, Term b) {
      if (is_last(b.left) || is_last(b.right)) std::swap(a, b);
      if (is_last(a.right)) a = a.swapped();
      return emit({is_last(a.left) ? Operation::sum_from_last : Operation::sum, a, b});
    }

    /// The value as a slot and a sign. A product that was waiting for a sum is computed now.
    Term factor_of(Id value) {
      Term& term = terms_.at(key(value));
      if (term.right != one) term = {emit_sum(term, {})};
      return term;
    }
    Slot slot_of(Id value) {
      Term& term = terms_.at(key(value));
      if (term.right != one || term.sign < 0) term = {emit_sum(term, {})};
      return term.left;
    }

    void translate(const Instruction& instruction, Index position) {
      const std::string_view name = instruction.op->name();
      const Ids& in = instruction.inputs;
      Term result;
      if (name == "multiply" || name == "chain" || name == "square") {
        const Term a = factor_of(in.front());
        const Term b = factor_of(in.back());
        result = {a.left, b.left, static_cast<std::int8_t>(a.sign * b.sign), name == "chain"};
      } else if (name == "negative") {
        result = terms_.at(key(in[0]));
        result.sign = static_cast<std::int8_t>(-result.sign);
      } else if (name == "add" || name == "subtract") {
        Term b = terms_.at(key(in[1]));
        if (name == "subtract") b.sign = static_cast<std::int8_t>(-b.sign);
        result = {emit_sum(terms_.at(key(in[0])), b)};
      } else if (emit_batch(instruction, position)) {
        return;
      } else {
        result = {emit_call(instruction)};
      }
      terms_[key(instruction.outputs[0])] = result;
      if (readers_[key(instruction.outputs[0])] > 1) factor_of(instruction.outputs[0]);
    }

    /// A backward pass needs a derivative at each of many points that the forward pass has long since left.
    bool emit_batch(const Instruction& instruction, Index position) {
      auto& waiting = by_readiness_[instruction.op.get()];
      std::vector<const Instruction*> ready;
      for (; !waiting.empty() && waiting.begin()->first < position; waiting.erase(waiting.begin()))
        ready.push_back(waiting.begin()->second);
      if (ready.size() < 4) return false;
      Batch batch{pointwise(instruction).formula().loops(dtype_of<T>), {}};
      for (const Instruction* member : ready) batch.arguments.push_back(slot_of(member->inputs[0]));
      out_.code_.push_back(
          {.kind = Operation::batch, .extra = static_cast<std::uint32_t>(out_.batches_.size())});
      out_.batches_.push_back(std::move(batch));
      for (const Instruction* member : ready) terms_[key(member->outputs[0])] = {next_++};
      return terms_.contains(key(instruction.outputs[0]));
    }

    Slot emit_call(const Instruction& instruction) {
      // On one value at a time, the C library's functions finish sooner than the vector ones.
      static const auto& library = *new std::map<std::string_view, T (*)(T)>{
          {"sin", std::sin}, {"cos", std::cos}, {"exp", std::exp}, {"log", std::log}};
      const Ids& in = instruction.inputs;
      const std::array slots{slot_of(in.front()), slot_of(in[in.size() / 2]), slot_of(in.back())};
      if (const auto found = library.find(instruction.op->name()); found != library.end()) {
        const auto known = std::ranges::find(out_.functions_, found->second);
        const auto index = static_cast<std::uint32_t>(known - out_.functions_.begin());
        if (known == out_.functions_.end()) out_.functions_.push_back(found->second);
        return emit(
            {is_last(slots[0]) ? Operation::function_of_last : Operation::function, {slots[0]}, {}, index});
      }
      out_.formulas_.push_back(pointwise(instruction).formula().loops(dtype_of<T>));
      return emit({Operation::formula,
                   {slots[0], slots[1]},
                   {slots[2]},
                   static_cast<std::uint32_t>(out_.formulas_.size() - 1)});
    }

    ScalarRunner& out_;
    const Program& program_;
    const Stage& stage_;
    const Memory& memory_;
    Slot next_ = 2;
    std::unordered_map<std::int64_t, Term> terms_;
    std::unordered_map<std::int64_t, Index> readers_;
    std::unordered_map<const Op*, std::multimap<Index, const Instruction*>> by_readiness_;
  };

  std::vector<Operation> code_;
  std::vector<T> slots_;
  Slot first_computed_ = 0;
  std::vector<std::pair<Address, Slot>> loads_, stores_;
  std::vector<T (*)(T)> functions_;
  std::vector<kernels::Formula::Loops> formulas_;
  std::vector<Batch> batches_;
  std::size_t instruction_count_;
  double seconds_ = 0;
};

}  // namespace

std::unique_ptr<Runner> scalar_runner(const Program& program, const Stage& stage, const Memory& memory) {
  if (program.layout(stage.instructions[0].outputs[0]).dtype == DType::f32)
    return std::make_unique<ScalarRunner<float>>(program, stage, memory);
  return std::make_unique<ScalarRunner<double>>(program, stage, memory);
}

}  // namespace xg::compiler
