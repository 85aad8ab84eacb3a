// Reductions. A reduction that is a Func's whole definition takes that Func's name. A reduction
// inside a larger expression becomes a Func of its own, named after its consumer and its kind:
// `mean(i) = sum(k, ...) / n` creates the Func `mean_sum`.
#pragma once

#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "dsl/expr.h"

namespace tw {

/// What a reduction runs over: one axis or several, as in `sum(k, ...)` or `sum({c, r, s}, ...)`,
/// or a part of them, as in `sum(k.where(k < length(b)), ...)`.
struct Axes {
  Axes(const Axis& axis) : list{axis} {}
  Axes(std::initializer_list<Axes> parts);
  Axes(std::vector<Axis> axes) : list(std::move(axes)) {}

  /// Leaves out the terms at which `condition` fails. Such a term may be NaN, and the gathers that
  /// are written in it are not checked. If no term is left, `min` and `max` give their identity,
  /// and `argmin` and `argmax` give -1.
  [[nodiscard]] Axes where(const Operand& condition) const;

  struct Segment {
    Axis axis;
    Expr start;
    Expr end;
  };
  std::vector<Axis> list;
  std::vector<Segment> segments;  ///< From Axis::between.
  std::vector<Expr> conditions;   ///< From `where`. Each matters only where the earlier ones hold.
};

/// 16-bit floats accumulate in f32. Bool and integers below 32 bits accumulate in i32. If `x` is a
/// product of such integers, the multiplication is in i32 too, so `sum(k, a(k) * b(k))` on i8 does
/// not wrap at 8 bits.
[[nodiscard]] Expr sum(const Axes& axes, const Operand& x);
[[nodiscard]] Expr product(const Axes& axes, const Operand& x);
[[nodiscard]] Expr mean(const Axes& axes, const Operand& x);

/// `min` and `max` propagate NaN. A call in which a reduced axis is empty fails with an error.
[[nodiscard]] Expr min(const Axes& axes, const Operand& x);
[[nodiscard]] Expr max(const Axes& axes, const Operand& x);
/// Return the i64 position of the first NaN, or else of the first minimum or maximum. Over several
/// axes, the position is the flattened row-major one.
[[nodiscard]] Expr argmin(const Axes& axes, const Operand& x);
[[nodiscard]] Expr argmax(const Axes& axes, const Operand& x);

/// Binary search. Returns the first position of `axis` at which `condition` holds, as an i64, or
/// the extent if there is none. The condition must hold at every later position too.
///   place(i) = bisect(k, edges(k) >= x(i));
[[nodiscard]] Expr bisect(const Axis& axis, const Operand& condition);

using Tuple = std::vector<Expr>;

/// Reduces the tuple `values` over `axes` with a custom operator, in any order and grouping. So
/// `merge` must be associative and commutative, and `identity`, a tuple of literals, must be its
/// neutral element.
///   range(i) = reduce(k, {x(i, k), x(i, k)}, {inf, -inf}, [](const Tuple& a, const Tuple& b) {
///     return Tuple{minimum(a[0], b[0]), maximum(a[1], b[1])};
///   });
[[nodiscard]] Tuple reduce(const Axes& axes, const Tuple& values, const Tuple& identity,
                           const std::function<Tuple(const Tuple&, const Tuple&)>& merge,
                           const Caller& caller = {});

}  // namespace tw
