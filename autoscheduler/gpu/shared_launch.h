// Gives one kernel to several small Funcs whose time is all launch overhead, such as the rotated
// query and the two cache writes of a decoding step. Unlike siblings (siblings.h), they need share
// no operand and no shape: each is cut into the same number of tiles, and a block takes one of
// each.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// Whether `func` is pointwise, has a constant shape, and takes less time than a launch.
[[nodiscard]] bool is_small_map(const sched::Scheduled& scheduled, const ir::Definition& func);

/// Tilings of one kernel that computes all of `kernels`. There are none unless each is a small map
/// that reads none of the others. `apply` refuses them if one depends on another through a third.
[[nodiscard]] std::vector<Candidate> shared_launch_tilings(const std::vector<FusionGroup>& kernels);

}  // namespace tw::autoscheduler::gpu
