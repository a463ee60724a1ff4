// The array ops, without xtensor. networks.hpp has the ops for neural networks.
#pragma once
#include "xgrad/activations.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"
#include "xgrad/linalg.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/random.hpp"
#include "xgrad/reductions.hpp"
#include "xgrad/shaping.hpp"
