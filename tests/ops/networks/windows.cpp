// Small convolutions and pools whose answers can be worked out on paper.
#include "../compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

/// A one-dimensional case, laid along one axis of a volume in one layout.
struct Placement {
  Index axis;
  DataLayout data;
  WeightsLayout weights;

  PerAxis along(Index value, Index others = 1) const {
    return {axis == 0 ? value : others, axis == 1 ? value : others, axis == 2 ? value : others};
  }
  Padding padding(Index value) const {
    const PerAxis sides = along(value, 0);
    return {sides.z, sides.y, sides.x};
  }
  /// From (first, second, cells).
  static Tensor volume(const Tensor& x, const PerAxis& cells) {
    return reshape(x, {x.size(0), x.size(1), cells.z, cells.y, cells.x});
  }
  Tensor input(const Tensor& x) const {
    const Tensor first = volume(x, along(x.size(2)));
    return data == DataLayout::ncdhw ? first : contiguous(moveaxis(first, 1, -1));
  }
  Tensor filter(const Tensor& w) const {
    const Tensor first = volume(w, along(w.size(2)));
    return weights == WeightsLayout::oidhw ? first : contiguous(transpose(first, {2, 3, 4, 1, 0}));
  }
  Tensor result(const Tensor& y) const { return data == DataLayout::ncdhw ? y : moveaxis(y, -1, 1); }

  Tensor conv(const Tensor& x, const Tensor& w, Conv3dDescriptor options) const {
    options.data_layout = data;
    options.weights_layout = weights;
    return result(conv3d(input(x), filter(w), options));
  }
};

template <class Check>
void in_every_placement(const Check& check) {
  for (const Index axis : {0, 1, 2}) {
    for (const DataLayout data : {DataLayout::ncdhw, DataLayout::ndhwc}) {
      for (const WeightsLayout weights : {WeightsLayout::oidhw, WeightsLayout::dhwio}) {
        INFO("axis ", axis, ", layouts ", static_cast<int>(data), " and ", static_cast<int>(weights));
        check(Placement{axis, data, weights});
      }
    }
  }
}

Tensor line(std::initializer_list<float> cells) { return reshape(tensor(cells), {1, 1, -1}); }

}  // namespace

TEST_CASE("J1: groups, stride and dilation leave the last input unused") {
  in_every_placement([](const Placement& at) {
    const Tensor x = reshape(arange(1.0, 15.0), {1, 2, 7});
    const Tensor w = reshape(arange(1.0, 5.0), {2, 1, 2});
    const Graph graph;
    const Tensor y = at.conv(x, w, {.stride = at.along(2), .dilation = at.along(3), .groups = 2});
    CHECK(holds(y, {9, 15, 68, 82}));
    CHECK(holds(graph.grad(sum(y), w), {4, 10, 18, 24}));
    CHECK(holds(graph.grad(sum(y), x), {1, 0, 1, 2, 0, 2, 0, 3, 0, 3, 4, 0, 4, 0}));
  });
}

TEST_CASE("J2: the odd cell of padding goes where the style says") {
  in_every_placement([](const Placement& at) {
    CHECK(holds(at.conv(line({1, 2, 3}), line({1, 10}), {.padding_style = PaddingStyle::same}), {21, 32, 3}));
    CHECK(holds(at.conv(line({1, 2, 3}), line({1, 10}), {.padding_style = PaddingStyle::same_lower}),
                {10, 21, 32}));
  });
}

TEST_CASE("J3: each axis and each side has its own settings") {
  const Tensor same = conv3d(ones({1, 1, 5, 6, 7}), ones({1, 1, 2, 3, 4}),
                             {.dilation = {3, 2, 1}, .padding_style = PaddingStyle::same});
  CHECK(same.shape() == Shape{1, 1, 5, 6, 7});
  const Tensor x = reshape(arange(1.0, 25.0), {1, 1, 2, 3, 4});
  const Tensor padded = conv3d(x, ones({1, 1, 1, 1, 1}), {.padding = Sides{0, 1, 2, 3, 4, 5}});
  CHECK(padded.shape() == Shape{1, 1, 3, 8, 13});
  CHECK(holds(padded(0, 0, 0, 2, range(3, 6)), {0, 1, 2}));
  CHECK(holds(sum(padded), {300}));
}

TEST_CASE("J4: a transposed convolution spreads each cell") {
  in_every_placement([](const Placement& at) {
    const Tensor y = conv_transpose3d(at.input(line({1, 2})), at.filter(line({1, 10})),
                                      {.stride = at.along(2),
                                       .dilation = at.along(3),
                                       .data_layout = at.data,
                                       .weights_layout = at.weights});
    CHECK(holds(y, {1, 0, 2, 10, 0, 20}));
  });
}

TEST_CASE("J5: pools at the edges") {
  in_every_placement([](const Placement& at) {
    CHECK(holds(max_pool3d(at.input(line({1, 2, 3, 4})), 1,
                           {.stride = at.along(2), .ceil_mode = true, .data_layout = at.data}),
                {1, 3}));
    PoolOptions padded{.padding = at.padding(1), .data_layout = at.data};
    CHECK(holds(max_pool3d(at.input(line({-3, -2, -1})), at.along(2), padded), {-3, -1}));
    CHECK(holds(avg_pool3d(at.input(line({2, 4})), at.along(2), padded), {1, 2}));
    padded.count_include_pad = false;
    CHECK(holds(avg_pool3d(at.input(line({2, 4})), at.along(2), padded), {2, 4}));

    const Tensor x = line({1, 5, 2});
    const Graph graph;
    const Tensor y = max_pool3d(at.input(x), at.along(2), {.stride = 1, .data_layout = at.data});
    CHECK(holds(graph.grad(sum(y), x), {0, 2, 0}));
  });
}

TEST_CASE("J6: a window longer than the input is an error") {
  in_every_placement([](const Placement& at) {
    check_error(ERROR_OF(at.conv(line({1, 2}), line({1, 1, 1}), {.stride = 2})), "conv3d", "spans 3 cells");
    check_error(
        ERROR_OF(max_pool3d(at.input(line({1, 2})), at.along(3), {.stride = 2, .data_layout = at.data})),
        "max_pool3d", "spans 3 cells");
  });
}

TEST_CASE("D2: a kernel that is a strided view") {
  const Tensor x = reshape(arange(1.0, 5.0), {1, 2, 2});
  const Tensor all = arange(1.0, 5.0);
  const Graph graph;
  const Tensor y = conv1d(x, reshape(slice(all, 0, 1, {}, 2), {1, 2, 1}));
  CHECK(holds(y, {14, 20}));
  CHECK(holds(graph.grad(sum(y), all), {0, 3, 0, 7}));
  CHECK(holds(graph.grad(sum(y), x), {2, 2, 4, 4}));
}

TEST_CASE("O2+: the gradient of a convolution's gradient") {
  const Tensor x = line({1, 2, 3});
  const Tensor w = line({1, 2});
  const Graph graph;
  const Tensor u = graph.grad(sum(conv1d(x, w)), x);
  CHECK(holds(u, {1, 3, 2}));
  CHECK(holds(graph.grad(sum(square(u)), w), {8, 10}));
}

TEST_CASE("S1: float32 keeps all of its bits") {
  for (const Index side : {1, 12}) {
    const Tensor y = conv3d(full({2, 64, side, side, side}, 1 + 0x1p-12), ones({32, 64, 1, 1, 1}));
    CHECK(holds(stack({min(y), max(y)}), {64.015625, 64.015625}));
  }
}

TEST_CASE("H2: a convolution whose unfolded input would have more than 2^32 elements") {
  // 16 x 16 x 16 outputs, 17 x 17 x 17 taps and 216 channels make 4.3e9.
  const Tensor x = ones({1, 216, 16, 16, 16});
  const Tensor w = ones({216, 1, 17, 17, 17});
  const Tensor y = conv3d(x, w, {.groups = 216, .padding = 8});
  REQUIRE(y.size() * 17 * 17 * 17 > Index{1} << 32);
  CHECK(holds(y(0, 215, 15, 15, range(13, 16)), {9 * 9 * 11, 9 * 9 * 10, 9 * 9 * 9}));
  CHECK(holds(y(0, 0, 8, 8, 8), {16 * 16 * 16}));
}

TEST_CASE("E7: NaN wins a window from every position") {
  for (Index length = 1; length <= 33; ++length) {
    for (Index position = 0; position < length; ++position) {
      const Tensor x = where(arange(length) == position, nan, arange(0.0, length));
      CHECK(holds(max_pool1d(reshape(x, {1, 1, -1}), length), {nan}));
    }
  }
  // Each channel has its NaN at another tap.
  const Tensor x = reshape(where(eye(8) == 1, nan, inf), {1, 8, 2, 2, 2});
  const Graph graph;
  const Tensor y = max_pool3d(x, 2);
  CHECK(holds(y, std::vector<double>(8, nan)));
  CHECK(holds(graph.grad(sum(y), x), eye(8).to_vector<double>()));
}

TEST_CASE("E8: the first of equal maxima gets the whole gradient") {
  for (const Index window : {2, 3}) {
    for (const Tensor& x : {line({5, 5, 1}), line({-inf, -inf, -inf})}) {
      const Graph graph;
      CHECK(holds(graph.grad(sum(max_pool1d(x, window)), x), {1, 0, 0}));
    }
  }
}

TEST_CASE("max pooling keeps integers exact") {
  const Tensor y = max_pool1d(reshape(tensor({INT32_MAX - 1, INT32_MAX - 2}), {1, 1, 2}), 2);
  CHECK(y.dtype() == DType::i32);
  CHECK(holds(y, {INT32_MAX - 1}));
}

TEST_CASE("interpolation by factors that are not exact, as in PyTorch") {
  CHECK(holds(interpolate(reshape(arange(0.0, 40.0), {1, 1, 40}), {.scale_factor = 1.1})(0, 0, 33), {30}));
  const Tensor x = reshape(arange(0.0, 4.0), {1, 1, 4});
  CHECK(holds(interpolate(x, {.scale_factor = 1.2, .mode = Interpolation::linear}), {0, 1, 2, 3}));
}

TEST_CASE("interpolation does not spread an infinity to cells that give it no weight") {
  const Tensor y =
      interpolate(line({1, inf}), {.size = 3, .mode = Interpolation::linear, .align_corners = true});
  CHECK(holds(y, {1, inf, inf}));
}

TEST_CASE("F1: a long window is averaged accurately") {
  CHECK(holds(avg_pool2d(full({1, 1, 1000, 1000}, 0.1), 1000), {0.1}, 2e-5));
  CHECK(holds(adaptive_avg_pool2d(full({1, 1, 1000, 1000}, 0.1), 1), {0.1}, 1e-7));
}

}  // namespace xg::table
