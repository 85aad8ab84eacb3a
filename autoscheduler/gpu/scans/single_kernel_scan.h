// Schedules a scan as one kernel with the time loop inside. The lanes (see scan_kernel.h) are
// divided among blocks, and a block keeps the whole state of its lanes on chip. The time loop is
// split into chunks, so that the step inputs can be prefetched into shared memory.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dsl/ir/scans.h"
#include "schedules/scheduled.h"
#include "schedules/step.h"

namespace tw::autoscheduler::gpu {

/// The single-kernel schedules, best first, or none if one time step is too large for a block. No
/// schedule moves a `fixed` Func.
[[nodiscard]] std::vector<sched::Steps> single_kernel_plans(const sched::Scheduled& scheduled,
                                                            const ir::Scan& scan,
                                                            const std::set<std::string>& fixed);

/// For a single-kernel scan that the user has scheduled in `given`, returns the steps that store,
/// from inside the time loop, the per-step values that other Funcs read.
[[nodiscard]] sched::Steps keep_steps(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                      const sched::Steps& given,
                                      const std::set<std::string>& fixed);

}  // namespace tw::autoscheduler::gpu
