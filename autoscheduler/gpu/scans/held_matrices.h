// Tilings of a scan whose step applies a fixed matrix to the state, as a recurrent layer does. The
// threads hold the matrix in their registers for all the steps.
//
// Each member's longest axis that is not a lane counts its *units*. The units are dealt out to the
// warps, and to the blocks of a cluster if one block has too few registers. A few threads of one
// warp share the terms of each unit's reduction, and combine them with shuffles.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "autoscheduler/gpu/scans/scan_kernel.h"
#include "schedules/step.h"

namespace tw::autoscheduler::gpu {

struct HeldTiling {
  std::int64_t lanes = 1;  ///< For one block, or one cluster.
  std::int64_t cluster = 1;
  std::int64_t warps = 1;
  std::int64_t sharing = 1;  ///< The threads that share a reduction's terms.
  std::int64_t units = 1;    ///< The adjacent units that one thread reduces.
  double rough_seconds = 0;
};

/// The axis of the member's units, or null if the member has only lanes.
[[nodiscard]] const ir::Symbol* units_of(const ScanKernel& kernel, const ScanMember& member);

/// Whether `member` is a reduction in the time loop that reads the same matrix at every step.
[[nodiscard]] bool applies_matrix(const ScanKernel& kernel, const ScanMember& member);

/// The positions in ScanKernel::lanes of the lanes that have a matrix for each position, as the
/// directions of a bidirectional layer have. A block takes one position of these.
[[nodiscard]] std::set<std::size_t> lanes_of_matrices(const ScanKernel& kernel);

/// The most promising tilings. Empty if there is no matrix, or if no cluster can hold it.
[[nodiscard]] std::vector<HeldTiling> held_tilings(const sched::Scheduled& scheduled,
                                                   const ScanKernel& kernel);

/// The steps that spread the members over threads, and keep in shared memory what the matrices are
/// applied to and what they give.
[[nodiscard]] sched::Steps held_steps(const ScanKernel& kernel, const HeldTiling& tiling);

}  // namespace tw::autoscheduler::gpu
