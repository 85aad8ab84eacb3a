// The tiling of a memory-bound kernel, and the schedule steps that implement it.
#pragma once

#include "autoscheduler/gpu/common/rows.h"

namespace tw::autoscheduler::gpu {

/// A block takes a tile of the shared axes, and `along` elements of each row (rows.h) at a time.
struct MemoryBoundTiling {
  /// The shared axes, in up to three groups. A block takes one position of `outer`. The axes of
  /// `middle` are fused and tiled, and so are those of `inner`.
  Axes outer;
  Axes middle;
  Axes inner;
  std::int64_t middle_tile = 1;
  std::int64_t inner_tile = 1;
  std::int64_t inner_threads = 0;  ///< The threads along `inner`, or 0 to let the compiler choose.
  std::int64_t along = 0;  ///< 0 holds the whole row in registers, so that it is read only once.
  std::int64_t row_threads = 0;
  int cluster = 1;
  bool middle_first = false;  ///< Consecutive blocks advance along `middle`, not `inner`.
  /// The last two members, a sum and its maximum, run in one loop (online softmax).
  bool rolls = false;
  std::vector<std::string> staged;  ///< The tensors that the root reads through shared memory.
};

[[nodiscard]] sched::Steps steps_for(const FusionGroup& kernel, const Rows& rows,
                                     const MemoryBoundTiling& tiling);

}  // namespace tw::autoscheduler::gpu
