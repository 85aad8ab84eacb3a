#pragma once

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// Gives each side of a select on the position its own sweep, where that saves a gather:
///   for j: y[j] = select(j < A, a[j], b[j - A])
///     =>  for j where j < A: y[j] = a[j];  for j where j >= A: y[j] = b[j - A]
/// Only for sweeps with nothing placed in their loops. Runs before reads are guarded.
void separate_branches(Nest& nest, const ir::Program& program);

}  // namespace tw::cpu
