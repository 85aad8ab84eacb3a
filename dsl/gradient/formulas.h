// Shorthand for the scalar expressions of derivatives. It drops factors of 1 and terms of 0.
#pragma once

#include <string>
#include <vector>

#include "dsl/ir/expr.h"

namespace tw::ir::adjoint {

// The operands of these have one arithmetic type.
[[nodiscard]] Expr operator+(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator-(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator-(const Expr& a);
[[nodiscard]] Expr operator*(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator/(const Expr& a, const Expr& b);
/// Applies `op`. The result is a bool for a comparison, and otherwise has the operands' type.
[[nodiscard]] Expr call(Op op, std::vector<Expr> args);
[[nodiscard]] Expr choose(const Expr& condition, const Expr& if_true, const Expr& if_false);
[[nodiscard]] Expr negation_of(const Expr& condition);
[[nodiscard]] Expr compare(Op op, const Index& a, const Index& b);

/// The constant `value` in the type of `like`.
[[nodiscard]] Expr number(const Expr& like, double value);
[[nodiscard]] bool is_number(const Expr& expr, double value);

/// Adds `terms`, which are converted to `type`. The sum of many is a tree, to keep it shallow.
[[nodiscard]] Expr sum_of(const std::vector<Expr>& terms, Type type);

/// Converts a float to `type`. The rounding is optional, as that of `narrow` is.
[[nodiscard]] Expr converted(Type type, const Expr& value);
/// `value` in the type of its arithmetic.
[[nodiscard]] Expr widened(const Expr& value);
/// `value` without any casts around it that lose nothing, such as one from bf16 to f32.
[[nodiscard]] Expr unwidened(const Expr& value);

/// A number that is `value` where all of `conditions` hold, and 0 elsewhere. Keeping the two apart
/// lets a mask apply after all the factors of a derivative, any of which may be NaN where it fails.
struct Masked {
  Expr value;
  std::vector<Expr> conditions;
};
[[nodiscard]] Expr selected(const Masked& masked);
/// The conjunction of `conditions`, or null if there are none.
[[nodiscard]] Expr all_of(const std::vector<Expr>& conditions);

[[nodiscard]] bool uses_any(const Expr& value, const std::vector<Symbol>& axes);
[[nodiscard]] bool has_axis(const std::vector<Symbol>& axes, const std::string& name);
[[nodiscard]] std::vector<Index> as_indices(const std::vector<Symbol>& axes);

}  // namespace tw::ir::adjoint
