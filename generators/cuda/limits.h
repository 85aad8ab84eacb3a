// Refuses, with the numbers, what the target has no room for. Both throw ScheduleError.
#pragma once

#include "schedules/tile/program.h"

namespace tw::cuda {

/// Tiles that no GPU could hold, before anything is planned for them.
void check_tile_sizes(tile::Kernel& kernel);

/// Shared memory and registers, once all is planned.
void check_limits(tile::Kernel& kernel);

}  // namespace tw::cuda
