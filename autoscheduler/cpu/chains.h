// Plans a chain (see analysis/chains.h), such as flash attention, on the CPU.
#pragma once

#include <set>
#include <string>

#include "schedules/step.h"

namespace tw::autoscheduler::cpu {

/// Schedules each chain so that its producers are never stored whole. A task takes a block of rows
/// (queries), and holds one tile of each producer at a time.
[[nodiscard]] sched::Steps fuse_chains(const sched::Scheduled& scheduled,
                                       const std::set<std::string>& fixed);

}  // namespace tw::autoscheduler::cpu
