// Rewrites scatters and in-place updates into kernels that are free of races.
//
// A scatter y becomes two kernels: y_initial fills y's buffer, and then y_writes stores the values
// (see schedules/analysis/stores.h). A scatter that starts as another tensor may take over that
// tensor's buffer instead of copying it (overwriting.h). An input needs more care, which
// schedules/rewrites/updates.h takes.
#pragma once

#include <map>
#include <set>
#include <string>

#include "schedules/scheduled.h"

namespace tw::sched {

/// What the rewrite asks of the schedule. See the fields of FuncSchedule.
struct StorePlan {
  std::set<std::string> at_root;  ///< The Funcs that are at root unless a step places them.
  std::set<std::string> staying_at_root;
  std::set<std::string> following_checks;
  std::map<std::string, std::string> writes_into;
  std::map<std::string, Shard> shards;
};

/// Every scatter of `program` must be direct (see is_direct). The result does not depend on the
/// schedule, so steps can name the Funcs that it adds.
[[nodiscard]] StorePlan plan_stores(ir::Program& program, bool on_gpu,
                                    const std::set<std::string>& never_inlined);

}  // namespace tw::sched
