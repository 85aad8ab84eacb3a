// Counts the instructions that a thread needs for an operation of a tile program. Like the CUDA
// compiler, it computes a value once for all the registers along which the value is constant.
#pragma once

#include <vector>

#include "autoscheduler/cost/tally.h"
#include "schedules/tile/resources/precision.h"

namespace tw::autoscheduler {

/// One thread's arithmetic for `values` over `domain`.
[[nodiscard]] Tally arithmetic_for(const std::vector<ir::Expr>& values, const tile::Domain& domain,
                                   const tile::Precision& precision);

/// A division, comparison or sum that an address or a mask needs. It can move out of the loops
/// whose variables `value` does not use.
struct IndexWork {
  ir::Index value;
  double instructions = 0;  ///< For all the registers of one thread.
  Unit unit = Unit::indexing;
};

/// The distinct pieces of work in `offset` and `mask`. Constant steps between a thread's registers
/// are free, since they become part of the load or store instruction.
[[nodiscard]] std::vector<IndexWork> indexing_for(const ir::Index& offset,
                                                  const ir::Conditions& mask,
                                                  const tile::Domain& domain);

}  // namespace tw::autoscheduler
