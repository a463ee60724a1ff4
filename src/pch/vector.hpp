// Precompiled once for each instruction set. Each source still includes what it uses.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <xsimd/xsimd.hpp>
