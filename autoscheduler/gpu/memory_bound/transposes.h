// Plans transposes: kernels with no reduction that read contiguously along one axis and write
// contiguously along another.
#pragma once

#include "autoscheduler/gpu/common/rows.h"

namespace tw::autoscheduler::gpu {

/// Returns no tilings if the kernel is not a transpose.
[[nodiscard]] std::vector<Candidate> transpose_tilings(const FusionGroup& kernel, const Rows& rows);

}  // namespace tw::autoscheduler::gpu
