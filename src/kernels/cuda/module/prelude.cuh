// What every generated kernel starts with. NVRTC has no standard headers, and the tests build this as
// plain C++ too.
using u8 = unsigned char;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

template <int count>
struct Words {
  i64 at[count];
};

struct Sum {
  template <class T>
  T operator()(T a, T b) const {
    return a + b;
  }
};
struct Product {
  template <class T>
  T operator()(T a, T b) const {
    return a * b;
  }
};
// NaN wins.
struct Largest {
  template <class T>
  T operator()(T a, T b) const {
    return a > b || a != a ? a : b;
  }
};
struct Smallest {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || a != a ? a : b;
  }
};

/// The threads that share one part of one row. `lanes` is a power of two.
template <class I>
struct Team {
  Team(u32 block, I rows, I parts, u32 lane_count, bool rows_are_adjacent) : lanes(lane_count) {
    const u32 teams = blockDim.x / lanes;
    spacing = rows_are_adjacent ? teams : 1;
    lane = threadIdx.x / spacing % lanes;
    part = block % parts;
    row = I(block / parts) * teams + (rows_are_adjacent ? threadIdx.x % teams : threadIdx.x / lanes);
    // A thread with no row must still reach the barriers.
    has_row = row < rows;
    if (!has_row) row = rows - 1;
  }

  /// Combines the lanes' values in a fixed order, and gives each lane the result.
  template <class T, class Combine>
  T across(T value, Combine combine) const {
    __shared__ T values[256];
    if (lanes == 1) return value;
    values[threadIdx.x] = value;
    for (u32 half = lanes / 2; half > 0; half /= 2) {
      __syncthreads();
      if (lane < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half * spacing]);
    }
    __syncthreads();
    value = values[threadIdx.x - lane * spacing];
    __syncthreads();
    return value;
  }

  u32 lanes, spacing, lane;
  I row, part;
  bool has_row;
};

/// A run's status is a flag, and then the address of a Failure on the host. The first to fail fills it in.
inline bool checked(bool holds, i64* status, i64 check, i64 value, i64 position) {
  if (!holds && atomicExch(reinterpret_cast<u64*>(status), 1ULL) == 0) {
    i64* failure = reinterpret_cast<i64*>(status[1]);
    failure[0] = check;
    failure[1] = value;
    failure[2] = position;
  }
  return holds;
}

