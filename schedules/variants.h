// Expands a schedule's sections and `specialize` steps into variants, each of which is compiled
// separately for some of the program's sizes.
#pragma once

#include <vector>

#include "schedules/schedule.h"
#include "schedules/step.h"

namespace tw::sched {

/// One way to run a program, for some of its sizes.
struct Variant {
  SizeTests condition;    ///< The sizes that it handles, as a section header writes them.
  ir::Conditions guards;  ///< `condition` as inequalities on the original program's dims.
  /// The program with its dims narrowed by the guards. Where a range can express it, the sizes that
  /// earlier variants take are excluded too.
  ir::Program program;
  Steps steps;  ///< Contains no Specialize. Empty if the schedule has no section for these sizes.
  /// The scatter_by, clone_in and slabs steps, given or chosen by default, by which `program` has
  /// been rewritten already. They are not among `steps`, and come first in the whole schedule.
  Steps methods;
};

/// Returns the variants for `target`. A call runs the first variant whose guards hold. There is at
/// least one, and the last has no guards. Throws ScheduleError if a condition names an unknown dim,
/// or if two different sections have the same target and condition.
[[nodiscard]] std::vector<Variant> variants(const ir::Program& program, const Schedule& schedule,
                                            const Target& target);

[[nodiscard]] bool has_steps_for(const Schedule& schedule, const Target& target);

}  // namespace tw::sched
