// What a training loop is made of.
#pragma once
#include "xgrad/batches.hpp"
#include "xgrad/gradient_arithmetic.hpp"
#include "xgrad/layers.hpp"
#include "xgrad/lbfgs.hpp"
#include "xgrad/norm_layers.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/progress.hpp"
#include "xgrad/schedules.hpp"
#include "xgrad/sequence_layers.hpp"
