#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {

const Family pointwise("pointwise", {
    {"+", OP(x[0] + x[1]), {real({n, 5}), real({5})}, {.integers = true}},
    {"where", OP(where(x[0], x[1], x[2])), {mask({n, 5}), real({n, 1}), real({5})}, {.integers = true}},
    {"exp", OP(exp(x[0])), {real({n, 5})}},
});

}  // namespace xg::table
