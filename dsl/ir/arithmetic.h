// Evaluates one Op on constants, for constant folding and the reference interpreter. Floats are
// computed in float64, and integers exactly.
#pragma once

#include "dsl/ir/expr.h"

namespace tw::ir {

/// Evaluates any op but cast, narrow, bit_cast and select on operands of `type`. A unary op ignores
/// `b`.
[[nodiscard]] Constant apply_op(Op op, Type type, const Constant& a, const Constant& b);
[[nodiscard]] Constant apply_cast(Type to, Type from, const Constant& value);
/// A float is first rounded to `from`. A NaN keeps its sign and its payload, in both directions.
[[nodiscard]] Constant apply_bit_cast(Type to, Type from, const Constant& value);

}  // namespace tw::ir
