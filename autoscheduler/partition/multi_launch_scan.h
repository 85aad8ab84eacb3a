// Schedules a multi-launch scan, whose kernels are launched once for each time step.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "autoscheduler/analysis/candidate.h"
#include "dsl/ir/scans.h"
#include "schedules/scheduled.h"
#include "schedules/step.h"

namespace tw::autoscheduler {

/// Autoschedules one time step as if it were a pipeline of its own, and returns the candidates,
/// best first, each with the time of all the steps. The caller must check that they are legal for
/// the scan itself.
[[nodiscard]] std::vector<Candidate> step_plans(const sched::Scheduled& scheduled,
                                                const ir::Scan& scan);

/// `steps`, which have made the scan of `state` multi-launch in `scheduled`, with the cost model's
/// time for all its launches. Returns nothing if a kernel cannot be lowered.
[[nodiscard]] std::optional<Candidate> priced_repeat(const sched::Scheduled& scheduled,
                                                     const std::string& state,
                                                     const sched::Steps& steps);

/// The fallback, which is always legal: a simple kernel for each Func in `open`.
[[nodiscard]] sched::Steps plain_steps(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                       const std::vector<std::string>& open);

}  // namespace tw::autoscheduler
