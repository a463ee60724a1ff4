// Writes a kernel out as CUDA source. Sizes, strides and addresses are all arguments, so the text depends
// only on what is computed and on how many axes are left after merging neighbours.
#include <algorithm>
#include <bit>
#include <unordered_map>

#include "kernels/cuda/kernel.hpp"

namespace xg::kernels::cuda {
namespace {

constexpr Index most_threads = 256;
constexpr std::size_t most_words = 512;

Index power_of_two_from(Index count) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// The access whose order in memory the threads should follow: the one that moves along the most elements.
const Access& guide_of(const Kernel& kernel) {
  return *std::ranges::max_element(kernel.accesses, {}, [&](const Access& access) {
    Index covered = access.footprint ? 1 : 0;
    for (Index axis = 0; axis < kernel.shape.size(); ++axis)
      covered *= access.strides[axis] != 0 ? kernel.shape[axis] : 1;
    return std::pair(covered, access.writes());
  });
}

/// The row axes or the column axes, slowest first, with neighbours merged wherever every access allows.
struct Loop {
  Loop(const Kernel& kernel, const Shape& order, bool of_columns) {
    for (const Index axis : order) {
      if (kernel.shape[axis] == 1 || has_axis(kernel.reduced, axis) != of_columns) continue;
      const auto continues = [&](const Access& access) {
        return access.strides[axes.back()] == access.strides[axis] * kernel.shape[axis];
      };
      if (axes.empty() || !std::ranges::all_of(kernel.accesses, continues)) {
        axes.push_back(0);
        extents.push_back(1);
      }
      axes.back() = axis;
      extents.back() *= kernel.shape[axis];
    }
  }
  Shape axes, extents;
};

class Writer {
 public:
  Writer(const Kernel& kernel, Source& source)
      : kernel_(kernel),
        source_(source),
        order_(memory_order(kernel.shape, guide_of(kernel).strides)),
        rows_(kernel, order_, false),
        columns_(kernel, order_, true) {
    for (const Access& access : kernel.accesses) {
      if (!access.writes()) access_of_[access.value.get()] = &access;
    }
  }

  void write() {
    write_team();
    // Reductions come first, since the stores below may change what they read.
    for (const Access& access : kernel_.accesses) {
      Pass none;
      if (access.writes() && !kernel_.varies(access)) value_of(access.value, none);
    }
    Pass pass;
    write_stores(pass, true);
    if (!pass.text.empty()) write_loop(pass, "if (!team.has_row) break;\n");
    write_stores(row_, false);
    source_.words[0] = source_.blocks;
    source_.body = std::move(row_.text);
  }

 private:
  /// A block of statements, and the names of the terms that it has computed.
  struct Pass {
    std::string text;
    std::unordered_map<const Term*, std::string> names;
  };

  std::string word(Index value) {
    source_.words.push_back(value);
    return "words[" + std::to_string(source_.words.size() - 1) + ']';
  }
  std::string index(Index value) { return "I(" + word(value) + ')'; }
  std::string pointer(DType dtype, int memory, Index offset) {
    source_.addresses.push_back({source_.words.size(), memory});
    return "reinterpret_cast<" + type_name(dtype) + "*>(" + word(offset) + ')';
  }
  std::string status() { return pointer(DType::i64, 0, 0); }

  void write_team() {
    const Index rows = kernel_.rows();
    Shape moving;
    std::ranges::copy_if(order_, std::back_inserter(moving),
                         [&](Index axis) { return kernel_.shape[axis] > 1; });
    const bool rows_are_adjacent = !moving.empty() && !has_axis(kernel_.reduced, moving.back());
    // A row gets more threads if there are few rows, or if that is what makes neighbours read neighbours.
    const Index for_occupancy = (Index{1} << 17) / (rows * kernel_.parts);
    const Index wanted =
        rows_are_adjacent
            ? std::min(for_occupancy, most_threads / std::min<Index>(power_of_two_from(rows), 8))
            : std::max({for_occupancy, Index{32}, kernel_.columns() / 16});
    const Index lanes =
        kernel_.is_serial()
            ? 1
            : power_of_two_from(std::clamp<Index>(std::min(wanted, kernel_.columns() / 2), 1, most_threads));
    source_.threads = kernel_.is_skipped_after_failure
                          ? most_threads
                          : std::min(most_threads, lanes * power_of_two_from(rows));
    source_.blocks = ceil_div(rows, source_.threads / lanes) * kernel_.parts;

    constexpr Index most_narrow = Index{1} << 30;
    const bool is_narrow = kernel_.shape.product() < most_narrow &&
                           std::ranges::all_of(
                               kernel_.accesses,
                               [](const Access& access) {
                                 return !access.footprint || access.footprint->extent.bytes() < most_narrow;
                               });
    row_.text = is_narrow ? "using I = i32;\nusing U = u32;\n" : "using I = i64;\nusing U = u64;\n";
    if (kernel_.is_skipped_after_failure) row_.text += "if (*" + status() + " != 0) return;\n";
    row_.text += "const Team<I> team(block, " + index(rows);
    for (const Index value : {kernel_.parts, lanes, Index{rows_are_adjacent}})
      row_.text += ", " + word(value);
    row_.text += ");\n";
    if (columns_.axes.empty() || kernel_.is_serial()) row_.text += "if (!team.has_row) return;\n";
    row_.text += coordinates(rows_, "r", "team.row");
  }

  std::string coordinates(const Loop& loop, const std::string& name, const std::string& position) {
    std::string text = "U " + name + " = " + position + ";\n";
    for (Index k = loop.axes.size(); k-- > 0;) {
      const std::string extent = k > 0 ? "U(" + word(loop.extents[k]) + ')' : "";
      text += "const I " + name + std::to_string(k) + " = " + name +
              (k > 0 ? " % " + extent + ";\n" + name + " /= " + extent : "") + ";\n";
    }
    return text;
  }

  void write_loop(const Pass& pass, const std::string& first_line = "") {
    std::string text =
        "for (I column = team.part * team.lanes + team.lane; column < " + index(kernel_.columns());
    text += "; column += " + index(kernel_.parts) + " * team.lanes) {\n" + first_line;
    row_.text += text + coordinates(columns_, "c", "column") + pass.text + "}\n";
  }

  std::string offset(const Access& access) {
    std::string text = "0";
    const auto add = [&](const Loop& loop, const char* name) {
      for (Index k = 0; k < loop.axes.size(); ++k)
        text += name + std::to_string(k) + " * " + index(access.strides[loop.axes[k]]);
    };
    add(rows_, " + r");
    if (kernel_.varies(access)) add(columns_, " + c");
    return text;
  }

  std::string element(const Access& access, const std::string& further) {
    const std::string start = pointer(access.value.dtype(), access.footprint->memory, access.offset);
    return start + '[' + offset(access) + (further.empty() ? "" : " + " + further) + ']';
  }

  std::string declare(Pass& pass, DType dtype, const std::string& value) {
    std::string name = 't' + std::to_string(names_++);
    pass.text += type_name(dtype) + ' ' + name + " = " + type_name(dtype) + '(' + value + ");\n";
    return name;
  }

  std::string write_reduction(const Term& term) {
    Pass pass;
    std::string total = declare(row_, term.dtype, value_of(term.operands[1], pass));
    const std::string next = value_of(term.operands[0], pass);
    pass.text += total + " = " + term.text + "()(" + total + ", " + next + ");\n";
    write_loop(pass);
    if (!columns_.axes.empty()) row_.text += total + " = team.across(" + total + ", " + term.text + "());\n";
    return total;
  }

  /// Computes a term, outside the pass if it is the same all along a row. The depth is bounded by fusion.
  std::string value_of(const Symbol& symbol, Pass& pass) {
    if (!symbol.defined()) return "";
    const Term& term = *symbol.get();
    for (const Pass* scope : {&row_, &pass}) {
      if (const auto found = scope->names.find(&term); found != scope->names.end()) return found->second;
    }
    if (term.kind == Term::Kind::reduction) return row_.names[&term] = write_reduction(term);
    std::vector<std::string> operands;
    bool varies = false;
    for (const Symbol& operand : term.operands) {
      operands.push_back(value_of(operand, pass));
      varies |= !row_.names.contains(operand.get());
    }
    std::string text;
    if (term.kind == Term::Kind::word) {
      text = word(term.bits);
    } else if (term.kind == Term::Kind::access) {
      const Access& access = *access_of_.at(&term);
      varies |= kernel_.varies(access);
      text = access.footprint ? element(access, operands.empty() ? "" : operands[0]) : offset(access);
    }
    for (auto next = term.text.begin(); next != term.text.end(); ++next) {
      text += *next != '$' ? std::string(1, *next) : *++next == 'S' ? status() : operands[*next - '0'];
    }
    Pass& scope = varies ? pass : row_;
    return scope.names[&term] = declare(scope, term.dtype, text);
  }

  /// Every load comes before any store, since an update's old and new values may be the same memory.
  void write_stores(Pass& pass, bool varying) {
    std::string stores;
    for (const Access& access : kernel_.accesses) {
      if (!access.writes() || kernel_.varies(access) != varying) continue;
      const std::string value = value_of(access.value, pass);
      const std::string further = varying ? value_of(access.further, pass) : "team.part";
      if (access.condition.defined()) stores += "if (" + value_of(access.condition, pass) + ") ";
      stores +=
          element(access, further) + (access.kind == Access::Kind::add ? " += " : " = ") + value + ";\n";
    }
    if (!stores.empty())
      pass.text += varying ? stores : "if (!team.has_row || team.lane != 0) return;\n" + stores;
  }

  const Kernel& kernel_;
  Source& source_;
  Shape order_;
  Loop rows_, columns_;
  std::unordered_map<const Term*, const Access*> access_of_;
  Pass row_;
  Index names_ = 0;
};

}  // namespace

Source::Source(const Kernel& kernel) : words(1) {
  Writer(kernel, *this).write();
  words_each_ = words.size();
}

bool Source::absorb(const Source& other) {
  if (body != other.body || threads != other.threads || blocks + other.blocks > INT32_MAX) return false;
  // All the room is taken at once, so that the text is the same for any number of kernels.
  std::size_t used = 0;
  while (used < words.size() && words[used] > 0) used += words_each_;
  if (used + words_each_ > most_words) return false;
  words.resize(most_words);
  std::ranges::copy(other.words, &words[used]);
  for (const auto& [word, memory] : other.addresses) addresses.push_back({used + word, memory});
  blocks += other.blocks;
  return true;
}

std::vector<Index> Source::bind_words(std::span<std::byte* const> bases) const {
  std::vector<Index> bound = words;
  for (const auto& [word, memory] : addresses) bound[word] += reinterpret_cast<Index>(bases[memory]);
  return bound;
}

std::string Source::text() const {
  std::string text =
      "extern \"C\" __global__ void __launch_bounds__(256) run(__grid_constant__ const Words<" +
      std::to_string(words.size());
  text += "> all) {\nconst i64* words = all.at;\nu32 block = blockIdx.x;\n";
  if (words.size() > words_each_)
    text += "for (; block >= words[0]; words += " + std::to_string(words_each_) + ") block -= words[0];\n";
  return text + body + "}\n";
}

}  // namespace xg::kernels::cuda
