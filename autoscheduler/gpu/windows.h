// Kernels around a small window that slides over two axes, with one more along which it is
// contiguous. A block stages what its windows cover, and each thread takes a patch of results, so
// that neighbouring windows share their loads.
#pragma once

#include "autoscheduler/gpu/common.h"

namespace tw::autoscheduler::gpu {

/// None for any other kernel.
[[nodiscard]] std::vector<Candidate> window_tilings(const Kernel& kernel);

}  // namespace tw::autoscheduler::gpu
