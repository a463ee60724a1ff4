// Functions of functions.
#pragma once
#include "xgrad/check.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/custom_gradient.hpp"
#include "xgrad/debug.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/real.hpp"
#include "xgrad/vmap.hpp"
