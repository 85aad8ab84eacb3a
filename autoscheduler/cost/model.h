// The cost model of GPU kernels. It knows no kind of kernel: it lowers a schedule, counts what the
// tile program does (usage.h), and turns the counts into a time.
#pragma once

#include "autoscheduler/cost/constants.h"
#include "autoscheduler/cost/usage.h"

namespace tw::autoscheduler {

/// The time of one launch.
[[nodiscard]] double seconds_of(const Usage& usage, const sched::Gpu& gpu,
                                const Constants& constants);

}  // namespace tw::autoscheduler
