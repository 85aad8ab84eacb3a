// Asks for the gradients of jobs, as `gradient=`, --gradient and --wrt do.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "generators/driver/options.h"

namespace tw::driver {

/// Gives a request to each job that has any of the arguments `wrt`. If that list is empty, every
/// job that can be differentiated gets a request. Throws BuildError if no job has one of the names,
/// or if no job can be differentiated.
void request_gradients(const std::vector<std::string>& wrt, std::vector<Job>& jobs);

/// The name of a pipeline or a pass, and the place of its schedule in a Job.
using ScheduleSlot = std::pair<std::string, Schedule*>;

/// Returns a slot for each job that `with_passes` will make of `job`, in the same order.
[[nodiscard]] std::vector<ScheduleSlot> schedule_slots(Job& job);

}  // namespace tw::driver
