// Builds and simplifies expressions for the rewrites that match a softmax by its structure:
// `rolling`, and those of a gradient.
#pragma once

#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir::algebra {

/// Builds `op(args)`, and infers its type from the operands.
[[nodiscard]] Expr applied(Op op, std::vector<Expr> args);
[[nodiscard]] Expr minus_infinity(Type type);
[[nodiscard]] bool is_constant(const Expr& value, double number);
/// Whether `value` is a cast between floats that never rounds.
[[nodiscard]] bool is_widening(const Expr& value);
[[nodiscard]] bool uses_any(const Expr& value, const std::vector<Symbol>& axes);
/// Returns those of `axes` that at least one of `values` uses.
[[nodiscard]] std::vector<Symbol> used_by(const std::vector<Expr>& values,
                                          std::vector<Symbol> axes);

/// Canonicalises `value` for pattern matching. It drops each `narrow` that is widened again, folds
/// constants and comparisons of indices whose outcome is known, and moves a constant branch of a
/// select to the last position.
[[nodiscard]] Expr plain(const Expr& value);

/// Returns value * factor, folding `factor` into the constants inside `value` where possible.
/// `factor` must be positive.
[[nodiscard]] Expr scaled(const Expr& value, double factor);

/// A value written as scale * core, with a positive scale.
struct Scaled {
  double scale = 1;
  Expr core;
};
/// Factors a positive constant out of a canonical value. It looks through masks, since scaling does
/// not change 0 or -inf:
///   select(p, x / 8, -inf)  =>  0.125 * select(p, x, -inf)
[[nodiscard]] Scaled peeled(const Expr& value);

/// Applies to `core` the multiplications and divisions that `peeled` takes off `model`, one by one.
/// So the largest core gives the largest value of `model`, bit for bit.
[[nodiscard]] Expr scaled_like(const Expr& model, const Expr& core);

[[nodiscard]] Expr read_at(const std::string& tensor, Type type, const std::vector<Symbol>& axes,
                           int component = 0);
/// Builds the definition of a Func that is stored row-major.
[[nodiscard]] Definition define(std::string name, std::vector<Symbol> axes,
                                std::vector<Expr> values, const SourceLocation& where);

}  // namespace tw::ir::algebra
