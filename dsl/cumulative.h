// Associative scans, such as a running sum. Unlike a State, they run in parallel along their axis.
//
//   y(i, t) = cumsum(t, x(i, t));    // x(i, 0) + x(i, 1) + ... + x(i, t)
//
// A scan becomes a Func as a reduction does (see reduce.h), but that Func keeps the axis.
#pragma once

#include <functional>

#include "dsl/reduce.h"

namespace tw {

struct ScanOptions {
  bool exclusive =
      false;             ///< Leaves out the value at t itself, so the scan starts as its identity.
  bool reverse = false;  ///< Runs from the last position to the first.
};

/// `cumsum` and `cumprod` accumulate in the same types as `sum` and `product`.
[[nodiscard]] Expr cumsum(const Axis& axis, const Operand& x, const ScanOptions& options = {});
[[nodiscard]] Expr cumprod(const Axis& axis, const Operand& x, const ScanOptions& options = {});
/// `cummin` and `cummax` propagate NaN.
[[nodiscard]] Expr cummin(const Axis& axis, const Operand& x, const ScanOptions& options = {});
[[nodiscard]] Expr cummax(const Axis& axis, const Operand& x, const ScanOptions& options = {});
/// The logarithm of the running sum of exp(x), computed so that it does not overflow.
[[nodiscard]] Expr logcumsumexp(const Axis& axis, const Operand& x,
                                const ScanOptions& options = {});
/// A running sum that starts again at each position where `starts` is true.
[[nodiscard]] Expr segmented_cumsum(const Axis& axis, const Operand& x, const Operand& starts);

/// Scans the tuple `values` with a custom operator. `merge(earlier, later)` must be associative,
/// but need not be commutative. `identity`, a tuple of literals, must be its neutral element.
/// Component 1 of this scan is the recurrence h(t) = a(t) * h(t - 1) + x(t):
///   associative_scan(t, {a(t), x(t)}, {1, 0}, [](const Tuple& p, const Tuple& q) {
///     return Tuple{p[0] * q[0], q[0] * p[1] + q[1]};
///   });
[[nodiscard]] Tuple associative_scan(const Axis& axis, const Tuple& values, const Tuple& identity,
                                     const std::function<Tuple(const Tuple&, const Tuple&)>& merge,
                                     const ScanOptions& options = {}, const Caller& caller = {});

}  // namespace tw
