// How a kernel with no matmul moves through memory, which decides where its threads should lie.
//
// A pool that reads x(n, 2 * p + r, 2 * q + s, c) and writes y(n, c, p, q) is contiguous along c in
// its read, and along p and q in its store. It *turns*: a tile must cover a run of each.
#pragma once

#include "autoscheduler/gpu/common/rows.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Compares the kernel's store with its *lead*, which is its largest read from global memory.
struct Traffic {
  /// The shared axes, in three groups. The last axis of `fine` has the smallest step in the lead.
  /// If the kernel turns, `middle` is the store's contiguous run. Otherwise `fine` is the run that
  /// all large accesses traverse as one axis, and `middle` has the other axes.
  Axes coarse;
  Axes middle;
  Axes fine;
  bool turns = false;
  bool is_large = false;           ///< Whether the kernel's traffic takes longer than a launch.
  std::int64_t step = kIrregular;  ///< The lead's stride along the last axis of `fine`.
  std::int64_t run = 1;            ///< The contiguous elements of a row in the lead.
  std::int64_t vector = 4;         ///< The elements in one 16-byte load.
  std::int64_t aligned = 1;        ///< The elements in the widest load that the lead allows.
  /// The shared axes along which neighbouring results read some of the same elements of the lead,
  /// as overlapping windows do. The finest is last.
  Axes sliding;
  /// The large reads that are not contiguous along the store's run, and can be staged.
  std::vector<std::string> turned;

  /// The shared axes but those of extent 1, with `fine` last.
  [[nodiscard]] Axes in_order() const;
  /// Whether windows overlap along the last axis of `fine`.
  [[nodiscard]] bool slides_finely() const;
  /// The elements in a cache line.
  [[nodiscard]] std::int64_t line() const { return 8 * vector; }
};

[[nodiscard]] Traffic traffic_of(const FusionGroup& kernel);

/// The axes of a row in the memory order of a Func's reads. All its large reads traverse `inner` as
/// one axis, so fusing those axes costs no division.
struct RowAxes {
  Axes outer;
  Axes inner;
};

/// Groups `axes`, which belong to `work`, leaving out those of extent 1. Reduction axes that
/// earlier steps have fused or split stay one group.
[[nodiscard]] RowAxes row_axes(const FusionGroup& kernel, const Work& work, Axes axes);

}  // namespace tw::autoscheduler::gpu::memory_bound
