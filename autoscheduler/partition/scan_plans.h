// Schedules the scans of a pipeline. Scans are planned first, and the other planners then take the
// scans' kernels as given.
#pragma once

#include <vector>

#include "autoscheduler/cost/pricing.h"

namespace tw::autoscheduler {

/// Returns schedules that extend `given` so that every Func of every scan is in a kernel, best
/// first. On a GPU each has the cost model's time for the scans. Returns none if no scan needs
/// steps.
[[nodiscard]] std::vector<Candidate> scan_plans(const ir::Program& program,
                                                const sched::Target& target,
                                                const sched::Steps& given,
                                                const tile::ForEach& for_each = in_turn);

}  // namespace tw::autoscheduler
