// Builds the Scan operation of a cumulative Func. See scan_walk.h.
#pragma once

#include <vector>

#include "schedules/tile/lower/builder.h"
#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Adds the Scan of `values`, which read only registers, and returns reads of its results.
[[nodiscard]] std::vector<Expr> add_scan(const Nest& nest, const std::vector<Expr>& values,
                                         Kernel& kernel, Builder& builder);

/// Makes `loop` run from its last iteration to its first.
void reverse_loop(Loop& loop, Kernel& kernel);

/// The Ticket that numbers the blocks, if some Func among `nests` looks back across them.
[[nodiscard]] std::optional<Ticket> ticket_for(const std::vector<Nest>& nests, Kernel& kernel);

}  // namespace tw::tile
