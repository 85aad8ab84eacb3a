// The levels of a Scan's tree of merges, which follow from its layout.
//
// Each digit of the layout along the scanned dimensions is a level. With 4 consecutive elements in
// each thread, 32 lanes and 8 warps, a thread first scans its 4 elements. The 32 lanes then scan
// their threads' totals by shuffles, and the 8 warps scan theirs through shared memory. On the way
// back down, each level merges what precedes its group into that group's results.
#pragma once

#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

struct ScanLevel {
  enum class Kind : std::uint8_t { registers, lanes, warps };
  Kind kind = Kind::registers;
  int size = 1;   ///< The number of items in a group.
  int items = 1;  ///< The number of items that a thread brings to this level.
  int step = 1;   ///< The distance between the numbers of neighbouring threads of a group.
  /// For warps: which threads hold which items. Dimension 0 is the position in the group, and
  /// dimension 1 numbers the groups. Threads that differ in a replicated digit hold copies.
  Layout holders;
  int start = 0;  ///< For warps: the first of the level's items in shared memory.
};

struct ScanTree {
  /// The Scan's layout, with the registers in the order in which the levels consume them.
  Layout layout;
  std::vector<ScanLevel> levels;  ///< The first is always in registers.
  Layout rows;                    ///< The layout of the rows' totals.
  int lookback_start = 0;         ///< Where a look-back keeps two items for each row.
  int shared_items = 0;
};

/// Requires `scan` to have a layout.
[[nodiscard]] ScanTree tree_of(const Scan& scan);

}  // namespace tw::tile
