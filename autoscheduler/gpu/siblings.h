// Horizontal fusion: merges kernels that read the same tensor and write results of the same shape,
// such as the Q, K and V projections.
#pragma once

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// The most small updates that share a kernel.
inline constexpr std::size_t kMostSmallUpdates = 8;
/// Whether `func` replaces a whole small input, as the update of a running mean does, and nothing
/// reads `func`. No kernel waits for such updates, so any of them can share a kernel.
[[nodiscard]] bool is_small_update(const Graph& graph, const ir::Definition& func);

/// Partitions `kernels`, which are ordered producers first, into sets of siblings. Most sets have
/// one kernel. Siblings do not depend on each other, read a common large tensor or are brief, and
/// have roots with the same axes.
[[nodiscard]] std::vector<std::vector<FusionGroup>> siblings_among(
    const std::vector<FusionGroup>& kernels);

/// Merges siblings into one fusion group, whose root is the first sibling's.
[[nodiscard]] FusionGroup as_one(const std::vector<FusionGroup>& siblings);

}  // namespace tw::autoscheduler::gpu
