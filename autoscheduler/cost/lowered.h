// Lowers the kernels of a schedule that may be incomplete, so that they can be priced.
#pragma once

#include <vector>

#include "autoscheduler/cost/usage.h"
#include "schedules/step.h"

namespace tw::autoscheduler {

/// The usage of each kernel that has a Func which one of `steps` schedules, at the typical sizes.
/// Kernels that only prepare weights are left out. Throws ScheduleError if one cannot be lowered.
[[nodiscard]] std::vector<Usage> usages_of(const sched::Scheduled& scheduled,
                                           const sched::Steps& steps);

}  // namespace tw::autoscheduler
