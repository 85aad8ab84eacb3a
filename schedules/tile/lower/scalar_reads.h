// Reads of global memory that need no tile: a Let makes them itself, for a loop's bounds or for an
// index that is the same over a whole tile. The checks of their gathers run before the loops, so
// that they are not skipped with an iteration, and do not stand in the way of a copy.
#pragma once

#include <utility>
#include <vector>

#include "schedules/tile/lower/builder.h"

namespace tw::tile {

/// Rewrites `value` so that a Let can evaluate it. Returns null if it reads a tile.
[[nodiscard]] Expr for_any_thread(const Expr& value, const Kernel& kernel);

/// Adds a check of each gather in `value`, a result of for_any_thread, at the positions of the tile
/// dimensions `dims` where `wanted` holds. lift_checks must run on the finished program.
void check_gathers(const Expr& value, const Symbols& dims, const Conditions& wanted, Kernel& kernel,
                   Builder& builder);

/// An index for each gather in `value`, a result of for_any_thread, with the gather. It is 1 at the
/// positions of the tile dimensions `dims` where `wanted` holds and the gather is bad, and else 0.
[[nodiscard]] std::vector<std::pair<Index, Expr>> badness_of(const Expr& value, const Symbols& dims,
                                                             const Conditions& wanted,
                                                             const Kernel& kernel);

/// Moves each check of check_gathers in front of its outermost loop, where it covers all of that
/// loop's iterations at once. If one fails, the floats that the tile stores afterwards are NaN: TMA
/// and cp.async read 0 at a bad index, which could pass for an answer.
void lift_checks(Block& one_tile, Kernel& kernel);

}  // namespace tw::tile
