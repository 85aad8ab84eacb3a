// Finds the masks on indices in an expression, so that a reduction can skip the tiles that they
// rule out. With the causal mask j <= i:
//   sum(j, sigmoid(select(j <= i, s(i, j), -inf)) * v(j))   has only terms of 0 where j > i;
//   select(j <= i, dot(i, j), 0)                            does not need dot(i, j) there.
//
// Operands that the mask does not decide are taken to be finite, so that 0 * x is 0 and -inf + x is
// -inf. docs/numerics.md says what that means for NaN.
#pragma once

#include <span>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// If `node` compares integers, rewrites it as a comparison of indices, which can be bounded over a
/// tile. In `j < lengths(b)`, the length becomes an opaque term. A comparison with data that varies
/// along the axes `over` is returned unchanged.
[[nodiscard]] ir::Expr as_index_comparison(const ir::Expr& node,
                                           const std::vector<ir::Symbol>& over);
/// With no axes given, every term of the two sides that is not an index becomes opaque.
[[nodiscard]] ir::Expr as_index_comparison(const ir::Expr& node);

/// Conditions outside of which each of `terms` equals its counterpart in `identities`. The analysis
/// does not look into the Funcs that the terms read.
[[nodiscard]] ir::Conditions live_terms(const std::vector<ir::Expr>& terms,
                                        const std::vector<ir::Expr>& identities);

/// Conditions on the pure and reducing axes of `func`, which is one of the Funcs of a `kernel`.
/// Where one of them fails, the term is the reduction's identity, or no reader needs the result.
///
/// Conditions that rule out little, such as a convolution's padding, are left out. So are those
/// that would skip the check of a gather with no guard (see dsl/transforms/guards.h). The gathers
/// in the conditions themselves do not count: the caller must check them before the loop.
[[nodiscard]] ir::Conditions live_conditions(const Scheduled& scheduled, const ir::Definition& func,
                                             std::span<const ir::Definition* const> kernel);

}  // namespace tw::sched
