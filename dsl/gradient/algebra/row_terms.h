// Exchanges two sums of a backward pass, so that a sum over scores becomes a sum over a result.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir::algebra {

/// The gradient of a softmax's total sums the gradient of the scores, which is itself a product:
///   d_p(i, j) = sum(e, d_y(i, e) * v(j, e))         row(i) = sum(j, d_p(i, j) * p(i, j))
/// With the two sums exchanged, the inner one is what the forward has computed already:
///   y(i, e) = sum(j, p(i, j) * v(j, e))             row(i) = sum(e, d_y(i, e) * y(i, e))
/// This rewrites each such `row`, whatever p is, and up to factors that do not depend on j. It adds
/// the new Funcs to `backward`, the set of tensors that depend on a given gradient.
void exchange_sums(Program& joint, std::set<std::string>& backward);

}  // namespace tw::ir::algebra
