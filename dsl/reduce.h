// Reductions. One that is the whole of a Func's definition has that Func's name; one inside a
// larger expression becomes a Func named after both: in `mean(i) = sum(k, ...) / n`, `mean_sum`.
#pragma once

#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "dsl/expr.h"

namespace tw {

/// One axis or several: `sum(k, ...)` or `sum({c, r, s}, ...)`.
struct Axes {
  Axes(const Axis& axis) : list{axis} {}
  Axes(std::initializer_list<Axis> axes) : list(axes) {}
  Axes(std::vector<Axis> axes) : list(std::move(axes)) {}

  std::vector<Axis> list;
};

/// 16-bit floats accumulate in f32. Bool and integers below 32 bits accumulate in i32, and where
/// `x` is a product of those, it is multiplied out in i32 too: sum(k, a(k) * b(k)) on i8 is exact.
[[nodiscard]] Expr sum(const Axes& axes, const Operand& x);
[[nodiscard]] Expr product(const Axes& axes, const Operand& x);
[[nodiscard]] Expr mean(const Axes& axes, const Operand& x);

/// These keep NaN, and refuse a call in which an axis is empty.
[[nodiscard]] Expr min(const Axes& axes, const Operand& x);
[[nodiscard]] Expr max(const Axes& axes, const Operand& x);
/// The i64 position of the first NaN, or else of the first extreme. Several axes count row-major.
[[nodiscard]] Expr argmin(const Axes& axes, const Operand& x);
[[nodiscard]] Expr argmax(const Axes& axes, const Operand& x);

using Tuple = std::vector<Expr>;

/// Merges the tuple `values` over `axes`, in any order and grouping. So `merge` must be associative
/// and commutative, and leave a tuple as it is when the other is `identity`, a tuple of literals.
///   range(i) = reduce(k, {x(i, k), x(i, k)}, {inf, -inf}, [](const Tuple& a, const Tuple& b) {
///     return Tuple{minimum(a[0], b[0]), maximum(a[1], b[1])};
///   });
[[nodiscard]] Tuple reduce(const Axes& axes, const Tuple& values, const Tuple& identity,
                           const std::function<Tuple(const Tuple&, const Tuple&)>& merge,
                           const Caller& caller = {});

}  // namespace tw
