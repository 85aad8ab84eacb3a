// Lists the tilings that are worth pricing for a kernel with no matmul.
#pragma once

#include "autoscheduler/gpu/memory_bound/tiling.h"

namespace tw::autoscheduler::gpu::memory_bound {

/// Tilings that hold whole rows in registers, or that have no rows. There are none if the rows are
/// too long for that.
[[nodiscard]] std::vector<Tiling> held_tilings(const Subject& subject);

/// Tilings of a pointwise kernel in which a thread has the same `columns` of a few `rows`.
[[nodiscard]] std::vector<Tiling> tilings_by_columns(const Subject& subject, const Axes& rows,
                                                     const Axes& columns);

/// Tilings that read each row in a loop. There are none if the rows are short.
[[nodiscard]] std::vector<Tiling> looped_tilings(const Subject& subject);
/// Tilings for short segments whose ends come from data. A block takes several, with a few threads
/// along each, and loops until the longest has ended.
[[nodiscard]] std::vector<Tiling> segment_tilings(const Subject& subject);

/// Tilings in which each thread computes a patch of results, if windows overlap.
[[nodiscard]] std::vector<Tiling> patch_tilings(const Subject& subject);

/// The few kept axes of `work` that are the taps of a window whose positions it sums, as in the
/// gradient of a depthwise convolution's weights.
[[nodiscard]] Axes taps_of(const Work& work);
/// Tilings of such a sum, in which each thread keeps a sum for every tap.
[[nodiscard]] std::vector<Tiling> tap_tilings(const Subject& subject);

/// Tilings for a kernel with `sums` side outputs that reduce its shared axes `rows`.
[[nodiscard]] std::vector<Tiling> column_sum_tilings(const Subject& subject, const Axes& rows,
                                                     std::int64_t sums);

/// The sides of a tile of about `size` positions that covers both runs of a kernel that turns, or
/// otherwise the fine run and some of the rows before it. The fine side gets at most `widest`.
[[nodiscard]] std::vector<Side> two_sides(const Traffic& traffic, const Tiling& tiling,
                                          std::int64_t size, std::int64_t widest);

}  // namespace tw::autoscheduler::gpu::memory_bound
