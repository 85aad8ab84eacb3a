// Skips the tiles of a reduction that a mask rules out, as in causal attention or outside a
// segment.
#pragma once

#include "generators/cpu/loops.h"
#include "generators/cpu/nest.h"

namespace tw::cpu {

/// A serial reducing loop of a Func, and the conditions under which the Func needs its iterations.
struct MaskedLoop {
  FuncLoops func;
  std::size_t position = 0;  ///< In `func.loops`.
  Scope outside;
  Scope inside;
  /// They may use the loops around the place `inside`, and any axes that run within it.
  ir::Conditions live;
};

/// Masks off all work in the iterations of `loop` in which a live condition fails on the whole
/// tile. Halide turns such masks into the loop's bounds.
void skip_dead_tiles(Nest& nest, const sched::Scheduled& scheduled, const MaskedLoop& loop);

}  // namespace tw::cpu
