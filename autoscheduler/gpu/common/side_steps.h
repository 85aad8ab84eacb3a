// Writes the steps that compute side outputs (analysis/side_outputs.h) in another Func's kernel.
#pragma once

#include "autoscheduler/analysis/side_outputs.h"
#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// Extends `tiling`, the steps of `kernel`, so that each block also computes its part of `sides`. A
/// reduction is cut by rfactor, and the sum of its parts is left unscheduled. Returns false if the
/// tiling fuses axes that a reduction treats differently, or has several block indices along it.
[[nodiscard]] bool add_side_outputs(const FusionGroup& kernel, const std::vector<SideOutput>& sides,
                                    sched::Steps& tiling);

}  // namespace tw::autoscheduler::gpu
