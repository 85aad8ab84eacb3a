// What reductions and associative scans share: their combiners, and the Func that each one becomes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"
#include "dsl/reduce.h"

namespace tw::front {

enum class Empty : std::uint8_t { allowed, refused };

struct ReductionRequest {
  std::string word;  ///< The function that the user called, such as "sum".
  Axes axes;
  Tuple values;
  ir::Combiner combiner;
  Empty empty = Empty::allowed;
  Caller where;
  /// If set, the Func is cumulative along the one axis of `axes`, which becomes its dimension 0.
  std::optional<ir::Cumulative> cumulative;
};

/// Moves the reduction into a Func of its own over the axes that it does not reduce, and returns a
/// read of each component of that Func.
[[nodiscard]] Tuple hoist(const ReductionRequest& request);

/// Converts a term of a sum or a product to i32, if it is a bool or a narrower integer.
[[nodiscard]] Expr widened_term(const Operand& x);
/// The type in which values of `type` are compared.
[[nodiscard]] Type ordered_type(Type type);

/// Converts the literals `identity` to the types in which `values` are merged.
[[nodiscard]] std::vector<ir::Expr> identity_for(const std::string& word, const Tuple& values,
                                                 const Tuple& identity, const Caller& where);
/// Traces the user's `merge`. Throws AlgorithmError if its result does not fit `identity`.
[[nodiscard]] ir::Combiner custom_combiner(
    const std::string& word, const std::vector<ir::Expr>& identity,
    const std::function<Tuple(const Tuple&, const Tuple&)>& merge, const Caller& where);

}  // namespace tw::front
