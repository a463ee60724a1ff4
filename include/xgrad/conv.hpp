// Convolutions do not flip the kernel. `x` always has a batch axis.
#pragma once
#include "xgrad/tensor.hpp"
#include "xgrad/window.hpp"

namespace xg {

struct Conv3dDescriptor {
  PerAxis stride = 1;
  PerAxis dilation = 1;
  Index groups = 1;
  Padding padding = 0;
  PaddingStyle padding_style = PaddingStyle::given;
  DataLayout data_layout = DataLayout::ncdhw;
  WeightsLayout weights_layout = WeightsLayout::oidhw;
};
using Conv2dDescriptor = Conv3dDescriptor;
using Conv1dDescriptor = Conv3dDescriptor;

/// By default `x` is (batch, channels, depth, height, width), `weight` is
/// (filters, channels / groups, depth, height, width) and `bias` is (filters).
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv3dDescriptor& options = {});
inline Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dDescriptor& options = {}) {
  return conv3d(x, weight, Tensor(), options);
}
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dDescriptor& options = {});
inline Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dDescriptor& options = {}) {
  return conv2d(x, weight, Tensor(), options);
}
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dDescriptor& options = {});
inline Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dDescriptor& options = {}) {
  return conv1d(x, weight, Tensor(), options);
}

/// The settings of the convolution that is transposed. Under `same` the output is input * stride.
struct ConvTransposeDescriptor {
  PerAxis stride = 1;
  PerAxis dilation = 1;
  Index groups = 1;
  Padding padding = 0;
  PerAxis output_padding = 0;  ///< Extra cells at the end, fewer than the stride or the dilation.
  PaddingStyle padding_style = PaddingStyle::given;
  DataLayout data_layout = DataLayout::ncdhw;
  WeightsLayout weights_layout = WeightsLayout::oidhw;
};

/// By default `weight` is (channels, filters / groups, depth, height, width).
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options = {});
inline Tensor conv_transpose3d(const Tensor& x, const Tensor& weight,
                               const ConvTransposeDescriptor& options = {}) {
  return conv_transpose3d(x, weight, Tensor(), options);
}
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options = {});
inline Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                               const ConvTransposeDescriptor& options = {}) {
  return conv_transpose2d(x, weight, Tensor(), options);
}
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options = {});
inline Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                               const ConvTransposeDescriptor& options = {}) {
  return conv_transpose1d(x, weight, Tensor(), options);
}

}  // namespace xg
