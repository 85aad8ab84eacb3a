// The chain rule within the expressions of one Func, at one point of its domain.
#pragma once

#include <vector>

#include "dsl/gradient/activity.h"
#include "dsl/gradient/formulas.h"

namespace tw::ir::adjoint {

/// A node of an expression, and its gradient in the node's arithmetic type.
struct NodeGradient {
  Expr node;
  Masked gradient;
};

/// Returns the gradient of each distinct varied Read and Variable under `roots`. Kinks and ties
/// follow PyTorch.
///
/// If a root is the value of `owner`, and `owner` is a plain formula, then a derivative that needs
/// that value reads `owner`: the derivative of y(i) = tanh(x(i)) is 1 - y(i) * y(i).
///
/// Throws AlgorithmError, naming `owner`, if a gradient reaches a bit_cast.
[[nodiscard]] std::vector<NodeGradient> partials(const std::vector<NodeGradient>& roots,
                                                 const Activity& activity, const Definition& owner);

}  // namespace tw::ir::adjoint
