#pragma once

#include <vector>

#include "generators/driver/options.h"

namespace tw::driver {

/// A whole schedule for each job, with a section for each target and variant. The user's steps are
/// kept. The rest are those of the fastest candidate that matched the reference on this machine,
/// and go into `options.records` too. For a target that it cannot run, or with no budget, they are
/// what a build would choose.
[[nodiscard]] std::vector<Schedule> tune(const std::vector<Job>& jobs, const Options& options);

}  // namespace tw::driver
