// Operations on the bits of numbers. The operators ~, &, | and ^ are in dsl/maths.h.
#pragma once

#include "dsl/expr.h"

namespace tw {

/// A shift has the type of `x`, and its `count` may have any integer type. A count that is
/// negative, or at least the width of `x`, shifts every bit out, as in PyTorch.
[[nodiscard]] Expr operator<<(const Operand& x, const Operand& count);
/// Shifts in copies of the sign bit if `x` is signed, and zeros if it is unsigned.
[[nodiscard]] Expr operator>>(const Operand& x, const Operand& count);

/// Returns the value of `type` that has the bits of `x`. The two types must have one width. A
/// computed float is first rounded to its own type.
[[nodiscard]] Expr bit_cast(Type type, const Operand& x);

/// The upper half of the double-width product of two integers. `a * b` is the lower half.
[[nodiscard]] Expr mul_high(const Operand& a, const Operand& b);
/// The number of set bits, in the type of `x`.
[[nodiscard]] Expr popcount(const Operand& x);

}  // namespace tw
