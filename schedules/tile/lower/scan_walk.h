// How a kernel walks along the axis of a cumulative Func.
//
// A running result needs every earlier position, so the kernel must visit the axis in order from
// its start. The position must be a mixed-radix number whose lowest digits are tile dimensions.
// Its other digits are either the innermost loops around the tile, or one block index. In
//   t = 4096 * t.outer + t.inner
// a loop t.outer carries each row's total from one tile to the next. If t.outer is a block index,
// each block looks back at the totals of earlier blocks. If the digits count downward, as in
// N - 1 - 4096 * t.outer - t.inner, the loops, the blocks and the tile all run in reverse.
#pragma once

#include <optional>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

struct Nest;

struct ScanWalk {
  Symbols dims;   ///< The tile dimensions along the axis, the most significant first.
  Symbols loops;  ///< The loops along the axis, the outermost first.
  std::optional<Symbol> block;
  bool reverse = false;

  [[nodiscard]] bool runs_along(const Symbol& variable) const;
};

/// Returns nothing if the nest, which must be cumulative, does not walk its axis as above.
[[nodiscard]] std::optional<ScanWalk> walk_of(const Nest& nest);

/// Throws ScheduleError unless each cumulative Func among `nests` has a walk, with `look_back`
/// where blocks share a row, and the walks agree on the direction of each loop and block index.
void check_walks(const std::vector<Nest>& nests, const Nest& root, const Kernel& kernel);

/// The walk that runs along the loop or block index `variable`, or null.
[[nodiscard]] const ScanWalk* walk_along(const std::vector<Nest>& nests, const Symbol& variable);

}  // namespace tw::tile
