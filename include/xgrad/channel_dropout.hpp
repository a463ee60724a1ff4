#pragma once
#include "xgrad/random.hpp"
#include "xgrad/window.hpp"

namespace xg {

struct ChannelDropoutOptions {
  DataLayout data_layout = DataLayout::ncdhw;
  Generator generator = default_generator();
};

/// As `dropout`, but each channel of each sample is kept or zeroed as a whole.
Tensor dropout1d(const Tensor& x, double rate = 0.5, Mode mode = Mode::train,
                 const ChannelDropoutOptions& options = {});
Tensor dropout2d(const Tensor& x, double rate = 0.5, Mode mode = Mode::train,
                 const ChannelDropoutOptions& options = {});
Tensor dropout3d(const Tensor& x, double rate = 0.5, Mode mode = Mode::train,
                 const ChannelDropoutOptions& options = {});

}  // namespace xg
