// Stores the values of a Func at root: in its buffers, in a slice of an input, or at the positions
// of a scatter. See schedules/analysis/stores.h.
#pragma once

#include <vector>

#include "schedules/tile/lower/builder.h"
#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Returns the Stores of the finished `values` of `nest`. The loads and index checks that they need
/// are added to `builder`.
[[nodiscard]] std::vector<Store> stores_of(const sched::Scheduled& scheduled, const Nest& nest,
                                           const std::vector<Expr>& values, Builder& builder);

}  // namespace tw::tile
