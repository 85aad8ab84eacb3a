// Packed operands: factors that are fields of bits in the staged tensor, as 4-bit weights are.
//
// The stage holds the box of words that the factor's tile needs, as they lie in global memory.
// Scales and zero points that change from step to step are staged with them, and a lookup table
// once. The warps that multiply then unpack the factor in their registers. The pass share_registers
// makes their loads few, and resources/pairs.h makes their arithmetic cheap.
#pragma once

#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Whether `access` reads another part of its buffer in each iteration of the nest's loop at
/// `level`, in whole vectors along the nest's tile. Such scales are worth staging.
[[nodiscard]] bool has_vectors_in_each_step(const Access& access, const Nest& nest, int level,
                                            const Kernel& kernel);

/// If `factor` unpacks the operand of `staging`, adds the tiles described above to the nest's
/// staged operands, makes the factor read those, and returns true.
bool stage_packed(const sched::Staging& staging, StagedOperand& factor, Nest& nest, Kernel& kernel);

}  // namespace tw::tile
