// Elementwise maths. Types promote as in PyTorch, except that arithmetic on f16, bf16 and tf32 is
// done in f32 and gives f32. Arithmetic on indices and sizes gives an index or a size.
#pragma once

#include "dsl/expr.h"

namespace tw {

/// Converts, and always rounds: to nearest for floats, toward zero for integers.
[[nodiscard]] Expr cast(Type type, const Operand& x);
/// Permits rounding to a float type. The compiler rounds at stores and matrix operands, and may
/// keep the extra digits elsewhere.
[[nodiscard]] Expr narrow(Type type, const Operand& x);

/// A read in either branch has to be in bounds only where a condition on indices chooses it.
[[nodiscard]] Expr select(const Operand& condition, const Operand& if_true,
                          const Operand& if_false);

[[nodiscard]] Expr operator-(const Operand& x);
[[nodiscard]] Expr operator+(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator-(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator*(const Operand& a, const Operand& b);
/// floor_div for two integers, else true_div.
[[nodiscard]] Expr operator/(const Operand& a, const Operand& b);
/// Has the sign of `b`, as in Python.
[[nodiscard]] Expr operator%(const Operand& a, const Operand& b);
[[nodiscard]] Expr true_div(const Operand& a, const Operand& b);
/// An integer divided by zero is 0.
[[nodiscard]] Expr floor_div(const Operand& a, const Operand& b);
[[nodiscard]] Expr trunc_div(const Operand& a, const Operand& b);
/// Has the sign of `a`, as in C.
[[nodiscard]] Expr fmod(const Operand& a, const Operand& b);
/// An integer can be raised only to a literal that is not negative.
[[nodiscard]] Expr pow(const Operand& base, const Operand& exponent);
[[nodiscard]] Expr atan2(const Operand& y, const Operand& x);

/// These keep NaN. `min` and `max` are the reductions.
[[nodiscard]] Expr minimum(const Operand& a, const Operand& b);
[[nodiscard]] Expr maximum(const Operand& a, const Operand& b);
[[nodiscard]] Expr clamp(const Operand& x, const Operand& low, const Operand& high);

[[nodiscard]] Expr operator<(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator>(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator>=(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator==(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator!=(const Operand& a, const Operand& b);
[[nodiscard]] Expr isnan(const Operand& x);

/// Logical on bool, bitwise on integers.
[[nodiscard]] Expr operator~(const Operand& x);
[[nodiscard]] Expr operator&(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator|(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator^(const Operand& a, const Operand& b);

[[nodiscard]] Expr abs(const Operand& x);
[[nodiscard]] Expr floor(const Operand& x);
[[nodiscard]] Expr ceil(const Operand& x);
[[nodiscard]] Expr round(const Operand& x);  ///< Ties go to even.
[[nodiscard]] Expr trunc(const Operand& x);
[[nodiscard]] Expr sqrt(const Operand& x);
[[nodiscard]] Expr rsqrt(const Operand& x);
[[nodiscard]] Expr exp(const Operand& x);
[[nodiscard]] Expr exp2(const Operand& x);
[[nodiscard]] Expr expm1(const Operand& x);
[[nodiscard]] Expr log(const Operand& x);
[[nodiscard]] Expr log2(const Operand& x);
[[nodiscard]] Expr log1p(const Operand& x);
[[nodiscard]] Expr sin(const Operand& x);
[[nodiscard]] Expr cos(const Operand& x);
[[nodiscard]] Expr tanh(const Operand& x);
[[nodiscard]] Expr erf(const Operand& x);

[[nodiscard]] Expr relu(const Operand& x);
[[nodiscard]] Expr sigmoid(const Operand& x);
[[nodiscard]] Expr silu(const Operand& x);
[[nodiscard]] Expr gelu(const Operand& x);  ///< The exact one, with erf.

}  // namespace tw
