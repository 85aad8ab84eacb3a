// Builds the loops and operations that compute one output tile.
#pragma once

#include <vector>

#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// The operations that compute one output tile: the loops of all `nests`, with each producer inside
/// the loop that its compute_at names.
[[nodiscard]] Block build_loops(const sched::Scheduled& scheduled, const std::vector<Nest>& nests,
                                Kernel& kernel);

}  // namespace tw::tile
