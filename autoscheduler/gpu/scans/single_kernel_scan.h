// Schedules a scan as one kernel with the time loop inside. The lanes (see scan_kernel.h) are
// divided among blocks, and a block keeps the whole state of its lanes on chip. The time loop is
// split into chunks, so that the step inputs can be prefetched into shared memory. If the step
// applies a matrix, see held_matrices.h too.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/gpu/scans/scan_kernel.h"

namespace tw::autoscheduler::gpu {

/// Proposes single-kernel schedules, each with a rough time, or none if one time step is too large
/// for a block or a cluster. See scan_kernel for `fuses`. No schedule moves a fixed Func.
[[nodiscard]] std::vector<Candidate> single_kernel_plans(const sched::Scheduled& scheduled,
                                                         const ir::Scan& scan, const Pins& pins,
                                                         bool fuses);

/// For a single-kernel scan that the user has scheduled in `given`, returns the steps that store,
/// from inside the time loop, the per-step values that other Funcs read.
[[nodiscard]] sched::Steps keep_steps(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                      const sched::Steps& given,
                                      const std::set<std::string>& fixed);

}  // namespace tw::autoscheduler::gpu
