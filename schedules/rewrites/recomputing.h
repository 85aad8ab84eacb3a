// The verbs that keep a large Func out of memory by repeating its definition. They rewrite the
// algorithm before any other step is looked at, and leave an ordinary program.
#pragma once

#include "schedules/step.h"

namespace tw::sched {

/// Whether `step` is a clone_in or a slabs.
[[nodiscard]] bool recomputes(const Step& step);

/// Returns `program` with those of `steps` applied that recompute. Throws ScheduleError if one of
/// them is illegal.
[[nodiscard]] ir::Program with_recomputing(ir::Program program, const Steps& steps);

}  // namespace tw::sched
