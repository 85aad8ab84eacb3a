// Turns the gradient of slices that tile a tensor into a concatenation of rounded parts.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir::algebra {

/// Where Q, K and V are slices of one projection, reverse mode gives that projection the gradient
///   d_x(t, c) = narrow(bf16, select(c < 768, d_q(t, c), 0) + select(768 <= c, d_k(t, c - 768), 0))
/// This rewrites such a Func as a select among `narrow(bf16, d_q)` and `narrow(bf16, d_k)`. It then
/// only moves values, so the kernels of its parts can write it in place.
void concatenate_slices(Program& joint, const std::set<std::string>& backward);

}  // namespace tw::ir::algebra
