#pragma once

#include <vector>

#include "schedules/step.h"

namespace tw::autoscheduler {

struct Candidate {
  sched::Steps steps;            ///< A whole schedule: the given steps, then those that were added.
  double predicted_seconds = 0;  ///< At the program's typical sizes. 0 if there was no choice.
};

/// Ways to complete `given`, best first; there is at least one. A candidate may yet fail to lower
/// or spill registers, so the caller goes down the list. Throws ScheduleError if `given` is wrong.
[[nodiscard]] std::vector<Candidate> candidates(const ir::Program& program,
                                                const sched::Target& target,
                                                const sched::Steps& given);

}  // namespace tw::autoscheduler
