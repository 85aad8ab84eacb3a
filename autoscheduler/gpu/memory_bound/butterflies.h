// Plans kernels that have butterflies (schedules/analysis/butterflies.h), such as the passes of an
// FFT or of a sorting network. A block takes a few rows through all the passes. Each thread
// computes whole butterflies in its registers, and the passes meet in shared memory.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Whether a block can hold one row of each member of `kernel`, which has butterflies.
[[nodiscard]] bool can_hold_butterflies(const FusionGroup& kernel);

/// Tilings that differ in the number of rows that a block takes.
[[nodiscard]] std::vector<Candidate> butterfly_tilings(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu::memory_bound
