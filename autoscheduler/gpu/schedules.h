// The GPU autoscheduler. It groups Funcs into kernels, and asks the planners (`chains`,
// `products` and `memory_bound`) about each. A planner proposes tilings, and rewrites such as
// split-K that may lead to better tilings. The cost model then prices a shortlist of them.
#pragma once

#include <vector>

#include "autoscheduler/cost/pricing.h"

namespace tw::autoscheduler {

/// Returns at least one schedule that completes `given`. The steps in `given` must be legal.
[[nodiscard]] std::vector<Candidate> gpu_schedules(const ir::Program& program,
                                                   const sched::Target& target,
                                                   const sched::Steps& given,
                                                   const tile::ForEach& for_each);

}  // namespace tw::autoscheduler
