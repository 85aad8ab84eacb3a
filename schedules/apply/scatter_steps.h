// Checks the steps on a scatter, and on the Func NAME_writes that has its loops.
#pragma once

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Refuses `step`, which needs the loops of `func`, if `func` is a scatter.
void refuse_if_scatter(const Draft& draft, const Step& step, const std::string& func);

/// Refuses a step that gives a scatter loops, or its writes a buffer.
void check_respects_scatters(const Draft& draft, const Step& step);

/// On the CPU, refuses loops in which the values for one position would not arrive one at a time
/// and in the scatter's order.
void check_writes_keep_their_order(const Scheduled& scheduled);

}  // namespace tw::sched
