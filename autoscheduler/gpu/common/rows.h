// Describes the rows that a memory-bound kernel, such as softmax or layer norm, reduces over.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// A reduction with at most this many terms needs no loop.
inline constexpr std::int64_t kLongestWindow = 32;

/// A *row* is what a block needs for one position of the shared axes: the terms that a member
/// reduces, or the root's unshared axes. A row need not be contiguous in memory.
struct Rows {
  std::int64_t length = 1;   ///< The elements in a row at the typical sizes.
  std::int64_t longest = 1;  ///< The elements in a row at the largest sizes.
  std::int64_t passes = 0;   ///< How many Funcs traverse a row. Softmax has three.
  /// If not 0, members compute each element of a row by a short reduction, with this many terms in
  /// all. The row must then be held whole rather than looped over.
  std::int64_t terms = 0;
};

[[nodiscard]] Rows rows_of(const FusionGroup& kernel);

/// Whether a member has a result for each element of a row, rather than one for the whole row.
[[nodiscard]] bool spans_row(const FusionGroup& kernel, const Member& member);

/// Whether the root writes whole rows, but is contiguous from one row to the next.
[[nodiscard]] bool stores_across_rows(const FusionGroup& kernel);

/// A number that divides the extent of `axis` at all allowed sizes.
[[nodiscard]] std::int64_t known_factor(const Work& work, const Axis& axis);

}  // namespace tw::autoscheduler::gpu
