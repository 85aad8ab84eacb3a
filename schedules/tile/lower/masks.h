// Removes from a reduction's loops the iterations that a mask rules out, such as a causal mask or
// the ends of a segment. schedules/analysis/masks.h finds the masks.
#pragma once

#include "schedules/tile/lower/builder.h"
#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Sets Nest::live and Nest::typically_live. The nest's `iteration` must be set already, and
/// `members` are the kernel's Funcs.
void find_live_conditions(const sched::Scheduled& scheduled,
                          const std::vector<const ir::Definition*>& members, Nest& nest);

/// Narrows `loop`, which the nests of `group` share at `level`, to the iterations that one of them
/// needs, and adds the Lets for its bounds to `builder`. All threads of a cluster get equal bounds.
/// The loop still counts from 0, as the passes require:
///   for j < 64   =>   let count = ...; let first = ...; for step < count: let j = first + step
void skip_dead_tiles(Loop& loop, const std::vector<const Nest*>& group, std::size_t level,
                     Kernel& kernel, Builder& builder);

/// How the work on an output tile changes along a block index, whatever the data.
enum class Trend : std::uint8_t { even, grows, shrinks };
/// `one_tile` is the program for one output tile, with the bounds that skip_dead_tiles has set.
[[nodiscard]] Trend trend_along(const Symbol& block_index, const Block& one_tile);

}  // namespace tw::tile
