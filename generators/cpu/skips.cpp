#include "generators/cpu/skips.h"

#include <algorithm>

#include "generators/cpu/indices.h"

namespace tw::cpu {

void skip_dead_tiles(Nest& nest, const Scope& loop, const ir::Conditions& live) {
  const ir::Conditions somewhere = relaxed(
      live, [&](const ir::Symbol& axis) { return axis.is_axis() && !contains(loop.loops, axis); });
  for (auto& [name, array] : nest.arrays) {
    for (Sweep& sweep : array.sweeps) {
      // A packed operand has some of its reader's loops too, but is filled outside the others.
      const Scope inside = enter(array.scope, name, sweep.loops);
      if (std::ranges::mismatch(loop.loops, inside.loops).in1 != loop.loops.end()) continue;
      for (const ir::Less& condition : somewhere) require(sweep.mask, condition);
    }
  }
}

}  // namespace tw::cpu
