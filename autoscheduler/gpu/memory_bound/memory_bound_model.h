// The cost model of memory-bound kernels: the roofline time, corrected for occupancy, coalescing
// and L2 reuse.
#pragma once

#include "autoscheduler/gpu/common/rows.h"
#include "autoscheduler/gpu/memory_bound/memory_bound_steps.h"

namespace tw::autoscheduler::gpu {

[[nodiscard]] double seconds_for(const FusionGroup& kernel, const Rows& rows,
                                 const MemoryBoundTiling& tiling);

/// Whether the kernel's memory traffic takes longer than a kernel launch.
[[nodiscard]] bool is_large(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu
