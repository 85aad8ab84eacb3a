// A candidate schedule for one part of a pipeline, which is what every planner returns.
#pragma once

#include "schedules/step.h"

namespace tw::autoscheduler {

/// The predicted time of one kernel, or of a few that were priced together.
struct KernelTime {
  std::vector<std::string> funcs;  ///< The Funcs that the kernel's steps schedule.
  double seconds = 0;
};

struct Candidate {
  sched::Steps steps;  ///< A whole schedule: the given steps, then the planners'.
  /// The cost model's time at the program's typical sizes, or 0 if there was nothing to choose.
  double predicted_seconds = 0;
  /// The predicted time of each kernel, if the candidate was assembled from several by `append`.
  std::vector<KernelTime> kernel_times;
  /// The largest share of its registers that a thread of any kernel is expected to need.
  double register_pressure = 0;
};

/// Adds the steps and the time of `more`, which schedules other kernels.
void append(Candidate& candidate, const Candidate& more);

void append(sched::Steps& steps, const sched::Steps& more);
[[nodiscard]] sched::Steps joined(sched::Steps steps, const sched::Steps& more);

}  // namespace tw::autoscheduler
