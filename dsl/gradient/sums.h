// Defines the sums of a gradient, in the forms that the autoscheduler recognises.
#pragma once

#include <string>
#include <vector>

#include "dsl/gradient/builder.h"
#include "dsl/gradient/formulas.h"

namespace tw::ir::adjoint {

struct Sum {
  std::string stem;  ///< The Func's name, if that is free.
  std::vector<Symbol> axes;
  std::vector<int> storage_order;
  std::vector<Symbol> over;
  Masked term;
  /// The term comes from a contraction, so its conditions mask the factors, not their product.
  bool is_product = false;
  SourceLocation where;
};

/// Defines a Func for the sum, and returns the sum's value at `axes`. Factors and conditions that
/// do not vary along `over` stay outside the Func, which has only the axes that it needs.
[[nodiscard]] Expr summed(Builder& builder, const Sum& sum);

/// Drops the conditions on indices that follow from earlier ones. If one can never hold, the result
/// is 0.
[[nodiscard]] Masked simplified(const Masked& masked);

}  // namespace tw::ir::adjoint
