// The calls that wait to run as one program. Adding one is on the path of every op of every compiled
// call, so it builds only a key. The Program is made when the cache has none for that key.
#pragma once
#include "compile/frame.hpp"
#include "compile/program.hpp"
#include "graph/call.hpp"

namespace xg::compiler {

using detail::Node;
using detail::node_of;
using detail::Tensors;
using kernels::reserved;

/// Finds an item's number in a list that somebody else keeps. `key_of(number)` gives that item's key.
class Numbering {
 public:
  /// Holds the number, or `none` for the caller to replace.
  Id& entry(std::uint64_t key, const auto& key_of) {
    for (std::uint64_t at = key * 0x9E3779B97F4A7C15 >> 32;; ++at) {
      Id& number = table_[at & mask_];
      if (number == none || key_of(number) == key) return number;
    }
  }
  /// After a new number has been entered.
  void added(Id number, const auto& key_of) {
    if (2 * static_cast<std::size_t>(number) > mask_) [[unlikely]]
      grow(number + 1, key_of);
  }

 private:
  [[gnu::noinline]] void grow(Id count, const auto& key_of) {
    table_.assign(4 * table_.size(), none);
    mask_ = table_.size() - 1;
    for (Id number = 0; number < count; ++number) entry(key_of(number), key_of) = number;
  }

  std::size_t mask_ = 127;
  PoolVector<Id> table_ = PoolVector<Id>(mask_ + 1, none);
};

/// Values are numbered in the order in which they are made, and a node that waits here holds its number in
/// its payload.
struct Segment {
  struct Call {
    enum Kind : std::uint8_t {
      op,        ///< Its first value holds the op and the inputs.
      write,     ///< It has no outputs, and so no node. `index` is into `write_ops`.
      read,      ///< Of the Variable numbered `index`.
      argument,  ///< Of a traced function.
      recalled,  ///< All the calls of the sweep numbered `index`. See sweeps.hpp.
    };
    Kind kind;
    Id index = none;
    Id first_value = 0, output_count = 0;
    std::uint32_t operands_end = 0, words_end = 0;
    std::uint64_t order = 0;
  };
  /// An operand is a number times four, plus one of these.
  enum Source : std::uint8_t { made_here, from_outside, mutable_variable };
  using Written = std::span<const Variable* const>;

  /// Numbers written in the function, and with `frozen` all inputs, are taken to stay the same.
  Segment(std::uint8_t waiting_level, bool inputs_are_frozen);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  bool holds(const Node& node) const { return node.waits_at(level); }

  void add_call(Tensor head, Index output_count, Written written);
  void add_write(OpHandle op, detail::Arrays operands, Written written);
  /// The node for a Variable's latest version.
  const Tensor& read(const Variable& variable);
  Tensor add_argument(const Array& layout);
  Id number_of(const Variable& variable);
  /// Its number among the inputs, or `none`.
  Id find_input(const Node& node);
  /// For a node that is not one yet.
  Id add_input(Node& node, Varies varies);

  /// One instruction per call. Arguments come after the other inputs.
  Program program(std::span<const Tensor> results) const;

  std::uint8_t level;
  bool frozen;
  std::uint64_t start = detail::Recording::current()->now();

  // The key: all that the program depends on.
  PoolVector<std::uint64_t> words = reserved<std::uint64_t>(512);
  PoolVector<const Op*> compared = reserved<const Op*>(32);  ///< Pure ops with settings, for `same_as`.

  PoolVector<Call> calls = reserved<Call>(64);
  PoolVector<Id> operands = reserved<Id>(256);
  PoolVector<OpHandle> write_ops = reserved<OpHandle>(16);
  Tensors values = reserved<Tensor>(64);               ///< By number. Empty within a recalled sweep.
  PoolVector<Id> pending_readers = reserved<Id>(128);  ///< By number: the edges to it from calls here.
  Tensors inputs = reserved<Tensor>(16);
  PoolVector<Varies> input_varies = reserved<Varies>(64);
  PoolVector<Id> latest_reads = reserved<Id>(32);  ///< By Variable: a number, or `none`.
  Frame frame;
  bool has_outside_history = false;  ///< An input came from a Variable or a call that a gradient could reach.

 private:
  void add_layout(const Array& layout);
  void add_op(const OpHandle& op, const Node* head);
  void add_operand(Array* operand, const Variable* written);
  void end_call(Call call);
  Id add_placeholder(const Array& layout);
  Id add_outside_operand(Node& node);

  Numbering input_numbers_, variable_numbers_;
};

/// The operands of the call at `position`.
inline std::span<const Id> operands_of(const Segment& segment, std::size_t position) {
  const std::uint32_t first = position == 0 ? 0 : segment.calls[position - 1].operands_end;
  return {segment.operands.data() + first, segment.calls[position].operands_end - first};
}

}  // namespace xg::compiler
