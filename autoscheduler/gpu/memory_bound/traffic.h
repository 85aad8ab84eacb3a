// How a kernel with no matmul moves through memory, which decides where its threads should lie.
//
// A pool that reads x(n, 2 * p + r, 2 * q + s, c) and writes y(n, c, p, q) is contiguous along c in
// its read, and along p and q in its store. It *turns*: a tile must cover a run of each.
#pragma once

#include "autoscheduler/gpu/common/rows.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// How the windows of neighbouring results overlap along one axis. A *tap* is one position in a
/// window.
struct Slide {
  std::int64_t taps = 1;
  double stride = 1;     ///< Below 1 for an interpolation, and 0 if all results read the same.
  std::int64_t gap = 1;  ///< The dilation.

  /// The number of positions from the first to the last that `results` neighbours read.
  [[nodiscard]] double span(std::int64_t results) const;
  /// The number of distinct positions that `results` neighbours read.
  [[nodiscard]] double covered(std::int64_t results) const;
  /// Whether neighbours save at least a quarter of their loads by sharing them.
  [[nodiscard]] bool overlaps() const;
};

/// Describes the *lead*, which is the kernel's largest read from global memory, beside its store.
struct Traffic {
  /// The shared axes, in three groups. The last axis of `fine` has the smallest step in the lead.
  /// If the kernel turns, `middle` is the store's contiguous run. Otherwise `fine` is the run that
  /// all large accesses traverse as one axis, and `middle` has the other axes.
  Axes coarse;
  Axes middle;
  Axes fine;
  bool turns = false;
  std::int64_t step = kIrregular;  ///< The lead's stride along the last axis of `fine`.
  std::int64_t run = 1;            ///< How many successive elements of a row are contiguous in it.
  std::int64_t vector = 4;         ///< The elements in one 16-byte load.
  std::int64_t aligned = 1;        ///< The elements in the widest load that the lead allows.
  std::map<std::string, Slide> slides;  ///< For the shared axes along which the lead slides.
  /// The large reads that are not contiguous along the store's run, and can be staged.
  std::vector<std::string> turned;

  /// The shared axes but those of extent 1, with `fine` last.
  [[nodiscard]] Axes in_order() const;
  [[nodiscard]] Slide slide(const Axis& axis) const;
};

[[nodiscard]] Traffic traffic_of(const FusionGroup& kernel);

/// The distance in elements from the first element that `access` touches to the next one along
/// `axis`. It is 0 if the access does not use the axis, and kIrregular if it depends on data.
[[nodiscard]] std::int64_t step_along(const Access& access, const std::string& axis);

/// The axes of a row in the memory order of a Func's reads. All its large reads traverse `inner` as
/// one axis, so fusing those axes costs no division.
struct RowAxes {
  Axes outer;
  Axes inner;
};

/// Groups `axes`, which belong to `work`, leaving out those of extent 1.
[[nodiscard]] RowAxes row_axes(const FusionGroup& kernel, const Work& work, Axes axes);

/// Whether the kernel's memory traffic takes longer than a kernel launch.
[[nodiscard]] bool is_large(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu::memory_bound
