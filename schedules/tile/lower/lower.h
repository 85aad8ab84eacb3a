// The entry point of GPU lowering: from a scheduled program to one tile program per kernel.
#pragma once

#include <functional>
#include <vector>

#include "schedules/scheduled.h"
#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// A parallel for: `for_each(n, body)` calls body(0) to body(n - 1), in any order or concurrently.
using ForEach = std::function<void(std::size_t, const std::function<void(std::size_t)>&)>;

/// Makes the tile program of each Func with gpu_blocks, in launch order. Only tensor-core operands
/// and accumulators have layouts at this point, and there is no synchronisation yet. Throws
/// ScheduleError if the schedule cannot be lowered.
[[nodiscard]] std::vector<Kernel> lower(const sched::Scheduled& scheduled, const ForEach& for_each);

/// Makes the tile program of the one kernel whose gpu_blocks are on `root`. The program's other
/// Funcs need not be scheduled.
[[nodiscard]] Kernel lower_one(const sched::Scheduled& scheduled, const ir::Definition& root);

}  // namespace tw::tile
