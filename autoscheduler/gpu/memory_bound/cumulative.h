// Tilings of a kernel that consists of cumulative Funcs and their elementwise reader.
#pragma once

#include <vector>

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Whether every member but the root is cumulative, and all run along one axis of the root in one
/// direction. The kernel can then take that axis a tile at a time, however long the axis is.
[[nodiscard]] bool scans_in_step(const FusionGroup& kernel);

/// In these tilings, a block holds whole rows, loops along them with a carry, or takes one tile of
/// them and looks back at the other blocks. Requires scans_in_step.
[[nodiscard]] std::vector<Candidate> scan_tilings(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu::memory_bound
