// Skips the tiles of a reduction that a mask rules out, as in causal attention.
#pragma once

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// Masks off all work in the iterations of `loop` in which `live` fails on the whole tile. `live`
/// may use the loops that enclose that place, and any axes that run inside it.
void skip_dead_tiles(Nest& nest, const Scope& loop, const ir::Conditions& live);

}  // namespace tw::cpu
