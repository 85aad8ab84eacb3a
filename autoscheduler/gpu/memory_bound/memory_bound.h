// Plans memory-bound kernels, which reuse little of what they read: pointwise maps, transposes,
// small windows and reductions.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// Whether a fusion group with no matmul should be one kernel: its members fit in a tile, and
/// fusing them leaves enough blocks to fill the GPU or saves a launch that matters more.
[[nodiscard]] bool can_fuse_memory_bound(const FusionGroup& kernel);

/// Offers tilings for any kernel, or else cuts that divide it into kernels that have tilings.
[[nodiscard]] Offers memory_bound_offers(const FusionGroup& kernel);

/// The tilings that suit a kernel with `sums` side outputs, which reduce the root's axes `rows`.
[[nodiscard]] std::vector<Candidate> tilings_for_column_sums(const FusionGroup& kernel,
                                                             const Axes& rows, std::int64_t sums);

}  // namespace tw::autoscheduler::gpu
