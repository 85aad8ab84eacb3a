// Helpers that build and simplify expressions for the rewrite rules of `rolling` (see group.h).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched::rolling {

/// Builds `op(args)`, and infers its type from the operands.
[[nodiscard]] ir::Expr applied(ir::Op op, std::vector<ir::Expr> args);
[[nodiscard]] ir::Expr minus_infinity(Type type);
[[nodiscard]] bool is_constant(const ir::Expr& value, double number);
/// Whether `value` is a cast between floats that never rounds.
[[nodiscard]] bool is_widening(const ir::Expr& value);
[[nodiscard]] bool uses_any(const ir::Expr& value, const std::vector<ir::Symbol>& axes);
/// Returns those of `axes` that at least one of `values` uses.
[[nodiscard]] std::vector<ir::Symbol> used_by(const std::vector<ir::Expr>& values,
                                              std::vector<ir::Symbol> axes);

/// Canonicalises `value` for pattern matching. It drops each `narrow` that is widened again, folds
/// constants and comparisons of indices whose outcome is known, and moves a constant branch of a
/// select to the last position.
[[nodiscard]] ir::Expr plain(const ir::Expr& value);

/// Returns value * factor, folding `factor` into the constants inside `value` where possible.
/// `factor` must be positive.
[[nodiscard]] ir::Expr scaled(const ir::Expr& value, double factor);

/// A value written as scale * core, with a positive scale.
struct Scaled {
  double scale = 1;
  ir::Expr core;
};
/// Factors a positive constant out of a canonical value. It looks through masks, since scaling does
/// not change 0 or -inf:
///   select(p, x / 8, -inf)  =>  0.125 * select(p, x, -inf)
[[nodiscard]] Scaled peeled(const ir::Expr& value);

/// Applies to `core` the multiplications and divisions that `peeled` takes off `model`, one by one.
/// So the largest core gives the largest value of `model`, bit for bit.
[[nodiscard]] ir::Expr scaled_like(const ir::Expr& model, const ir::Expr& core);

/// Returns the value to subtract from exponents: the maximum `peak`, or 0 if that is infinite,
/// since inf - inf would be NaN.
[[nodiscard]] ir::Expr made_finite(const ir::Expr& peak);
/// Builds exp2((value - base) * rate). With rate = log2(e), that is exp(value - base).
[[nodiscard]] ir::Expr growth(const ir::Expr& value, const ir::Expr& base, double rate);
/// The factor that rescales a sum from the maximum `before` to the reference `ref`. It is at most 1
/// even after a maximum of infinity, so that it never turns a partial sum of 0 into NaN.
[[nodiscard]] ir::Expr decay(const ir::Expr& before, const ir::Expr& ref, double rate);

[[nodiscard]] ir::Expr read_at(const std::string& tensor, Type type,
                               const std::vector<ir::Symbol>& axes, int component = 0);
/// Builds the definition of a Func that is stored row-major.
[[nodiscard]] ir::Definition define(std::string name, std::vector<ir::Symbol> axes,
                                    std::vector<ir::Expr> values, const SourceLocation& where);

}  // namespace tw::sched::rolling
