// What a warp's accesses to memory cost, from the layout and the index map.
//
// If 32 lanes each store one f32 at a stride of 64 elements, the instruction touches 32 sectors in
// 32 cache lines. At a stride of 1, it touches 4 sectors in one line.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// The totals for all of one warp's instructions, each of which is taken to cost what the first
/// does.
struct Footprint {
  int sectors = 0;     ///< In global memory: the aligned pieces of 32 bytes.
  int lines = 0;       ///< In global memory: the aligned pieces of 128 bytes.
  int wavefronts = 0;  ///< In shared memory: the cycles, which bank conflicts multiply.
};

/// Requires that `domain` has a layout, and that no index of `access` comes from data.
[[nodiscard]] Footprint footprint_of(const Kernel& kernel, const Access& access,
                                     const Domain& domain);

}  // namespace tw::tile
