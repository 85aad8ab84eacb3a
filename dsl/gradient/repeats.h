// Removes the work that reverse mode repeats, or that cancels.
#pragma once

#include <set>
#include <string>

#include "dsl/gradient/joint.h"

namespace tw::ir::adjoint {

/// Simplifies the sums that are not among `primal`. A sum that equals an earlier one becomes a copy
/// of it, and a sum of deviations from their own mean becomes 0. The five sums in the gradient of a
/// batch norm thus come down to two, sum(d_y) and sum(d_y * (x - mean)), of which neither needs the
/// other.
void simplify_sums(Program& joint, const std::set<std::string>& primal);

/// Where a gradient only copies a Func of the backward pass, that Func takes its name and place. If
/// several gradients copy one Func and they `may_share` it, that one result stands for all of them.
void drop_copied_gradients(Joint& joint, bool may_share);

}  // namespace tw::ir::adjoint
