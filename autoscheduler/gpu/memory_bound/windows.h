// Plans stencil kernels, such as pooling, depthwise convolution and interpolation. Each thread
// computes a *patch* of neighbouring results, whose overlapping windows share their loads. A *tap*
// is one position in a window.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// Returns no tilings if the kernel has no small sliding window.
[[nodiscard]] std::vector<Candidate> window_tilings(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu
