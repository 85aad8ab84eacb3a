// One way to tile a kernel with no matmul, the steps that implement it, and its rough time.
#pragma once

#include "autoscheduler/gpu/memory_bound/traffic.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Shared axes that are fused, and then split into tiles.
struct Side {
  Axes axes;
  std::int64_t tile = 1;     ///< The patches in one block.
  std::int64_t threads = 0;  ///< 0 lets the compiler choose.

  bool operator==(const Side& other) const {
    return names_of(axes) == names_of(other.axes) && tile == other.tile && threads == other.threads;
  }
};

/// The reductions that share one loop (see the verb `rolling`).
struct Roll {
  std::string leader;
  std::vector<std::string> joined;

  bool operator==(const Roll&) const = default;
};

/// A block takes a tile of the shared axes, and `along` elements of each row (rows.h) at a time.
struct Tiling {
  /// Consecutive blocks advance along the last side. Of a shared axis that is in no side, a block
  /// takes one position, or all if the axis has a patch.
  std::vector<Side> sides;
  /// The neighbouring results that one thread computes along some axes, so that their windows share
  /// loads. Along other axes, a patch has one result.
  std::map<std::string, std::int64_t> patch;
  std::int64_t along = 0;  ///< 0 holds the whole row in registers, so that it is read only once.
  std::int64_t row_threads = 0;  ///< The threads that share a row, or 0 to let the compiler choose.
  /// If not 0, this many threads each take a line of a row that has two dimensions, and `along`
  /// elements of that line at a time.
  std::int64_t lines = 0;
  int cluster = 1;         ///< The blocks that share a row.
  std::int64_t turns = 1;  ///< A block loops over this many tiles of the first side.
  std::optional<Roll> roll;
  std::vector<std::string> staged;  ///< The tensors that the last member reads from shared memory.

  [[nodiscard]] std::int64_t patch_along(const Axis& axis) const;
  /// The number of patches along `axes`.
  [[nodiscard]] std::int64_t places(const Axes& axes) const;
  bool operator==(const Tiling&) const = default;
};

/// The kernel, and what the planner knows of it.
struct Subject {
  const FusionGroup& kernel;
  Rows rows = rows_of(kernel);
  Traffic traffic = traffic_of(kernel);
  std::int64_t multiprocessors = kernel.scheduled->target.gpu.multiprocessors;
};

/// The steps of each distinct tiling, after `before`, with a rough time. That time only decides
/// which tilings the cost model gets to see.
[[nodiscard]] std::vector<Candidate> candidates_of(const Subject& subject,
                                                   const std::vector<Tiling>& tilings,
                                                   const sched::Steps& before = {});

}  // namespace tw::autoscheduler::gpu::memory_bound
