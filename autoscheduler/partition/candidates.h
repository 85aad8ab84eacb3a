// The autoscheduler's entry point for one part of a pipeline: lists its candidate schedules.
#pragma once

#include <vector>

#include "autoscheduler/cost/pricing.h"

namespace tw::autoscheduler {

/// Whether `steps`, which gave `scheduled`, leave the autoscheduler nothing to choose.
[[nodiscard]] bool is_complete(const sched::Scheduled& scheduled, const sched::Steps& steps);

/// Returns at least one schedule that completes `given` for a Part, with the cost model's choice
/// first. A candidate may still fail to lower or may spill registers, so the caller tries them in
/// order. Throws ScheduleError if `given` is illegal.
[[nodiscard]] std::vector<Candidate> candidates(const ir::Program& program,
                                                const sched::Target& target,
                                                const sched::Steps& given,
                                                const tile::ForEach& for_each = in_turn);

}  // namespace tw::autoscheduler
