#pragma once

#include <vector>

#include "schedules/schedule.h"
#include "schedules/step.h"

namespace tw::sched {

/// One way to run a program, for some of its sizes.
struct Variant {
  SizeTests condition;    ///< As a section header would give it.
  ir::Conditions guards;  ///< The same, over the dims of the original program.
  /// Knows that its guards hold, and as far as ranges can say it, that the earlier ones do not.
  ir::Program program;
  Steps steps;  ///< With no Specialize. Empty if the schedule leaves these sizes open.
};

/// A call takes the first variant whose guards hold. There is at least one, and the last has no
/// guards. Throws ScheduleError on a condition that names no dim, and on two different sections for
/// the same target and sizes.
[[nodiscard]] std::vector<Variant> variants(const ir::Program& program, const Schedule& schedule,
                                            const Target& target);

}  // namespace tw::sched
