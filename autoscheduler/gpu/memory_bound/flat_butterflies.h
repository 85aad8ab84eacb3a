// Tilings for butterflies whose results lie apart, as those of an FFT's passes do.
//
// Such passes may have any radix, so the number of butterflies in a row need not suit a warp. Each
// Func therefore fuses its rows and its butterflies into one flat axis, and deals that out to the
// threads:
//
//   y.split(i, 8).gpu_blocks(i.outer).fuse(i.inner, k, into=t).vectorize(t, 1).gpu_threads(t, 160)
//   pass1.compute_at(y, i.outer).fuse(i, k, m, into=t).vectorize(t, 1).gpu_threads(t, 160)
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Whether `kernel` is made of such butterflies, under a root that reduces nothing.
[[nodiscard]] bool suits_flat_tilings(const FusionGroup& kernel);
/// Whether a block can hold one row of each of them.
[[nodiscard]] bool fits_flat_tilings(const FusionGroup& kernel);

[[nodiscard]] std::vector<Candidate> flat_tilings(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu::memory_bound
