// All of xgrad. Include single headers instead to compile faster: only xtensor.hpp is heavy.
#pragma once
#include "xgrad/builder.hpp"
#include "xgrad/device.hpp"
#include "xgrad/format.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/io.hpp"
#include "xgrad/mdspan.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/training.hpp"
#include "xgrad/transforms.hpp"
#include "xgrad/xtensor.hpp"
