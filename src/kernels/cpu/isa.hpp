// The files in vector/ are compiled once per instruction set. Each fills a table of function
// pointers to its inner loops, and the code around them, compiled once, asks for `loops<Table>()`.
#pragma once
#include <cstdint>

namespace xg::kernels {

/// The baseline is SSE2 on x86-64 and NEON on AArch64.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

/// The best that the processor has and XGRAD_ISA allows.
Isa active_isa();

/// Specialised for `this_isa` by the file in vector/ that implements `Table`.
template <Isa, class Table>
Table make_loops();

template <class Table>
const Table& loops() {
  // Never destroyed: static destructors, and other threads during exit, may call ops.
  static const union Holder {
    ~Holder() {}
    Table table;
  } holder{[] {
#ifdef __x86_64__
    if (active_isa() == Isa::avx512) return make_loops<Isa::avx512, Table>();
    if (active_isa() == Isa::avx2) return make_loops<Isa::avx2, Table>();
#endif
    return make_loops<Isa::baseline, Table>();
  }()};
  return holder.table;
}

}  // namespace xg::kernels
