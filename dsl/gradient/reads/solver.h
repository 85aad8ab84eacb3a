// Inverts an index map: it finds the points of a domain at which a read falls on a given element.
//
// For the read x(2 * p + r - 1) with p < 56 and r < 3, the equation is 2 * p + r - 1 = h. Its
// solution has one free axis r < 2, which counts the windows that hold h:
//   r -> (h + 1) % 2 + 2 * r,    p -> (h + 1) / 2 - r,    where both are in their ranges.
#pragma once

#include <vector>

#include "dsl/gradient/builder.h"

namespace tw::ir::adjoint {

/// `left` is written over the domain's axes. `right` is written over the known axes, whose names
/// may be the same as the domain's.
struct Equation {
  Index left;
  Index right;
};

/// Some of the points that solve the equations. Each of them comes from exactly one value of the
/// axes `free` for which `conditions` hold.
struct Solution {
  std::vector<Symbol> free;
  Substitution at;  ///< Each axis of the domain, in terms of the free and the known axes.
  std::vector<Expr> conditions;
  /// The typical number of points that are tried for equations that could not be solved, and are
  /// among `conditions` instead. It is 0 if there are no such equations.
  double searched = 0;
};

struct Problem {
  std::vector<Symbol> domain;
  std::vector<Symbol> known;
  std::vector<Equation> equations;
  /// Conditions on the domain outside which the points do not matter. One of them may fix an axis.
  Conditions hints;
};

/// Returns solutions that do not overlap and together hold all of the points. There are several if
/// an index has cases, as a clamp does.
[[nodiscard]] std::vector<Solution> solve(const Builder& builder, const Problem& problem);

/// Solves nothing, but splits each axis of the domain that a `left` side divides into two, so that
/// h / 4 becomes a plain axis.
[[nodiscard]] Solution split_divided_axes(const Builder& builder, const Problem& problem);

}  // namespace tw::ir::adjoint
