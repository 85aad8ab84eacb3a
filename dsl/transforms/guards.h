// Guards. A gather is checked even in the untaken branch of a select, so a term that must not fail
// where it is left out selects its indices too:
//
//   select(k < n, table(ids(k)), 0)   =>   select(k < n, table(select(k < n, ids(k), 0)), 0)
//
// The inner select is a *guard*. A back end that finds one predicates the load instead.
#pragma once

#include "dsl/ir/expr.h"

namespace tw::ir {

/// Guards each unpadded gather of `value` by `condition`, except those that `condition` makes too.
[[nodiscard]] Expr with_guards(const Expr& value, const Expr& condition);

/// The select of `index`, if `index` is a guard. Otherwise null.
[[nodiscard]] const Apply* as_guard(const Index& index);

/// Simplifies `value` for use where `condition` holds: each select on it takes its first branch.
[[nodiscard]] Expr assuming(const Expr& value, const Expr& condition);

/// `value` as if the conditions of all its guards held, for analyses of its strides.
[[nodiscard]] Expr without_guards(const Expr& value);

}  // namespace tw::ir
