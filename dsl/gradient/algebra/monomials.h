// A normal form for products, in which equal values compare equal however they were spelled.
//
//   select(c, -g * (w / t) / t, 0) * 2    =>    scale -2, masks {c}, powers {g: 1, w: 1, t: -2}
//
// Conversions between floats are left out, since they only round.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "dsl/ir/expr.h"

namespace tw::ir::algebra {

struct Monomial {
  double scale = 1;
  std::vector<Expr> masks;  ///< The value is 0 unless all of these hold.
  /// Each *atom*, a factor that is not taken apart, with its power. No power is 0.
  std::vector<std::pair<Expr, int>> powers;

  [[nodiscard]] int power_of(const Expr& atom) const;
  [[nodiscard]] bool has_mask(const Expr& mask) const;
  void multiply(const Expr& atom, int power);
  void multiply(const Monomial& other);
  /// Divides by the scale and the atoms of `other`. The masks stay.
  void divide(const Monomial& other);
  /// Adds the conditions that `condition` joins by `&`.
  void add_masks(const Expr& condition);
  /// Returns whether the monomial had that mask.
  bool drop_mask(const Expr& mask);
};
using Polynomial = std::vector<Monomial>;  ///< A sum.

/// Multiplies out `value`, which must be canonical (see `plain`). A sum stays an atom unless
/// `opens` holds for it.
[[nodiscard]] Polynomial expanded(const Expr& value, const std::function<bool(const Expr&)>& opens);

/// Divides `sum` by the masks and atoms that all its terms have, and by the scale of one term.
/// Returns that common factor.
[[nodiscard]] Monomial take_common_factor(Polynomial& sum);

/// The mask `value != -inf`, in normal form.
[[nodiscard]] Expr is_above_minus_infinity(const Expr& value);

/// Writes the value out again, in arithmetic of `type`.
[[nodiscard]] Expr value_of(const Monomial& product, Type type);
[[nodiscard]] Expr value_of(const Polynomial& sum, Type type);

}  // namespace tw::ir::algebra
