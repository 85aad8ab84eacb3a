// Turns `between` and `where` into selects, so that the IR needs no other kind of reduction:
//
//   sum(k.between(a, b), x(k))   =>   sum(k, select(k < b - a, x(a + k), 0))
//
// The gathers under the select get guards (dsl/transforms/guards.h), so that a term that is left
// out cannot fail a bounds check.
#pragma once

#include "dsl/front/value.h"
#include "dsl/reduce.h"

namespace tw::front {

[[nodiscard]] bool is_restricted(const Axes& axes);

/// The axes, the ends of their segments and their conditions.
[[nodiscard]] std::vector<Expr> parts_of(const Axes& axes);

/// Rewrites the `terms` of a reduction so that those which `axes` leaves out are the identity.
[[nodiscard]] std::vector<ir::Expr> restricted(const Axes& axes, std::vector<ir::Expr> terms,
                                               const ir::Combiner& combiner,
                                               const SourceLocation& where);

}  // namespace tw::front
