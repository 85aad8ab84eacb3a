// Schedules a scan whose matrices are too large to hold as one kernel that is launched for each
// step. A block takes a tile of the lanes and of the units (see held_matrices.h). It multiplies the
// previous state by those units' rows of the matrices, and then computes the rest of the step, such
// as an LSTM's gates, from the results.
#pragma once

#include <vector>

#include "autoscheduler/gpu/scans/scan_kernel.h"
#include "schedules/step.h"

namespace tw::autoscheduler::gpu {

/// A few tilings to price. Empty if a block's units would need other units of the same step, as
/// they do when a second matrix follows the first.
[[nodiscard]] std::vector<sched::Steps> launched_steps(const sched::Scheduled& scheduled,
                                                       const ScanKernel& kernel);

}  // namespace tw::autoscheduler::gpu
