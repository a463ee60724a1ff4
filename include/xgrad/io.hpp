// Files: tensors, checkpoints, and pictures and tables of a run.
#pragma once
#include "xgrad/checkpoints.hpp"
#include "xgrad/csv.hpp"
#include "xgrad/dlpack.hpp"
#include "xgrad/dot.hpp"
#include "xgrad/metrics.hpp"
#include "xgrad/npy.hpp"
#include "xgrad/plot.hpp"
#include "xgrad/profile.hpp"
#include "xgrad/safetensors.hpp"
