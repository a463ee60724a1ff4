#include "kernels/cpu/scan.hpp"

#include <array>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

/// `next(total, element, position of the link)` gives each total after the first.
template <class T, class Next>
void run_scan(const Scan& scan, const Array& x, const Array& out, const Next& next) {
  if (out.size == 0) return;
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, Index>;
  constexpr Index band = 1024;
  constexpr Index together = 4;  // Totals in registers, so that none waits for its last step.
  const Packed packed(x);
  const Index rows = x.shape[scan.axis];
  const Index columns = x.shape.sub(scan.axis + 1, x.rank()).product();
  const Index bands = ceil_div(columns, band);
  const Index step = scan.backwards ? -columns : columns;

  // Lines that are `apart` advance together: the columns of a band, or a few blocks of one column each.
  const auto scan_lines = [&](Index block, Index column, auto width, Index apart, Index links_apart) {
    const Index first = (((block * rows) + (scan.backwards ? rows - 1 : 0)) * columns) + column;
    const T* __restrict in = packed.as<T>() + first;
    T* __restrict to = out.as<T>() + first;
    Index link = first - ((block + (scan.backwards ? 1 : 0)) * columns);
    std::array<Total, std::is_integral_v<decltype(width)> ? band : together> totals;
    for (Index j = 0; j < width; ++j) totals[j] = to[j * apart] = in[j * apart];
    for (Index row = 1; row < rows; ++row, link += step) {
      in += step;
      to += step;
      for (Index j = 0; j < width; ++j)
        to[j * apart] = static_cast<T>(totals[j] = next(totals[j], in[j * apart], link + (j * links_apart)));
    }
  };
  parallel_for(x.size / rows / columns * bands, x.size / 2, [&](Index i, Index end) {
    for (; columns > 1 && i < end; ++i)
      scan_lines(i / bands, i % bands * band, std::min(band, columns - (i % bands * band)), 1, 1);
    for (; i + together <= end; i += together)
      scan_lines(i, 0, std::integral_constant<Index, together>{}, rows, rows - 1);
    for (; i < end; ++i) scan_lines(i, 0, std::integral_constant<Index, 1>{}, 0, 0);
  });
}

template <class Next>
void scan_numbers(const Scan& scan, const Array& x, const Array& out, const Next& next) {
  if (x.dtype == DType::i64) {
    run_scan<Index>(scan, x, out, next);
  } else {
    with_float(x.dtype, [&]<class T> { run_scan<T>(scan, x, out, next); });
  }
}

}  // namespace

void running_sum(const Scan& scan, const Array& x, const Array& out) {
  scan_numbers(scan, x, out, [](auto total, auto element, Index /*link*/) { return total + element; });
}

void running_product(const Scan& scan, const Array& x, const Array& out) {
  scan_numbers(scan, x, out, [](auto total, auto element, Index /*link*/) { return total * element; });
}

void linked_sum(const Scan& scan, const Array& x, const Array& links, const Array& out) {
  const Packed packed(links);
  with_float(x.dtype, [&]<class T> {
    run_scan<T>(scan, x, out, [factors = packed.as<T>()](double total, T element, Index link) {
      return (total == 0 ? 0 : total * factors[link]) + element;
    });
  });
}

}  // namespace xg::kernels
