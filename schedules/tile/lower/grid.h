// How many threads work on a tile, and which block takes which tile.
#pragma once

#include <vector>

#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Sets the kernel's team size, cluster size and warp specialization from the schedule. If the
/// schedule asks for no number of threads, it follows from the size of the tiles. Throws
/// ScheduleError if the requests contradict each other or exceed the target's limits.
void choose_team(const std::vector<Nest>& nests, const Nest& root, Kernel& kernel);

/// Sets the kernel's `body` and `work`. The body defines the block indices and then runs
/// `one_tile`. A persistent kernel does both inside a loop over the block's tiles.
void spread_over_blocks(const std::vector<Nest>& nests, const Nest& root, const Block& one_tile,
                        Kernel& kernel);

}  // namespace tw::tile
