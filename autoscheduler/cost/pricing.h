// Prices schedules: lowers their kernels, and asks the cost model about each.
#pragma once

#include <vector>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/cost/usage.h"

namespace tw::autoscheduler {

/// The usage of each kernel that has a Func which one of `steps` schedules, at the typical sizes.
/// The other Funcs need no schedule yet. Kernels that only prepare weights are left out. Throws
/// ScheduleError if a kernel cannot be lowered.
[[nodiscard]] std::vector<Usage> usages_of(const sched::Scheduled& scheduled,
                                           const sched::Steps& steps);

/// `steps`, which follow `before`, with the time of the kernels that they schedule. Throws
/// ScheduleError.
[[nodiscard]] Candidate priced(const ir::Program& program, const sched::Target& target,
                               const sched::Steps& before, const sched::Steps& steps);

/// Prices the `most` proposals that have the shortest rough times, and returns them with the
/// fastest first. A proposal that cannot be lowered is passed over.
[[nodiscard]] std::vector<Candidate> shortlist(const ir::Program& program,
                                               const sched::Target& target,
                                               const sched::Steps& before,
                                               std::vector<Candidate> proposals, std::size_t most);

}  // namespace tw::autoscheduler
