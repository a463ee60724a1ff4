#pragma once

// A missing header stops the compiler at once, where #error would be followed by hundreds of other errors.
#if __cplusplus < 202302L
#include "xgrad needs C++23: compile with -std=c++23"
#endif
