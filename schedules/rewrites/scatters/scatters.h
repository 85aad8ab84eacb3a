// Rewrites each scatter by the method that scatter_by names, or else by a default one. The result
// has ordinary Funcs, and only such scatters as the back ends store directly.
#pragma once

#include "schedules/step.h"

namespace tw::sched {

/// Rewrites the scatters of `program`, and returns a scatter_by step for each, with the method that
/// was used. Throws ScheduleError if one of `steps` asks for a method that its Func cannot have.
Steps rewrite_scatters(ir::Program& program, const Target& target, const Steps& steps);

/// Returns `program` with its scatters rewritten, unless that has been done already.
[[nodiscard]] ir::Program with_direct_scatters(ir::Program program, const Target& target,
                                               const Steps& steps);

[[nodiscard]] bool chooses_a_scatter_method(const Step& step);

}  // namespace tw::sched
