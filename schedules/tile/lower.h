#pragma once

#include <vector>

#include "schedules/scheduled.h"
#include "schedules/tile/program.h"

namespace tw::tile {

/// The tile program of each Func with gpu_blocks, in launch order. Only matrix operands and sums
/// have layouts yet, and nothing is synchronised. Throws ScheduleError for what cannot be lowered.
[[nodiscard]] std::vector<Kernel> lower(const sched::Scheduled& scheduled);

}  // namespace tw::tile
