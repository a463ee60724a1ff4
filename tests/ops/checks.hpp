#pragma once
#include <functional>

#include "compare.hpp"
#include "table.hpp"

namespace xg::table {

/// Runs `check` on every entry, or on those whose name or family is XGRAD_TEST_ONLY. An exception
/// fails that entry alone.
void for_each_entry(const std::function<void(const Family&, const Entry&)>& check);

/// The entry's outputs, from a fixed random state.
Tensors outputs_of(const Entry& entry, const Tensors& inputs);
/// Its outputs, and then the gradients of their weighted sum by each floating-point input.
Tensors outputs_and_gradients(const Entry& entry, const Tensors& inputs);

}  // namespace xg::table
