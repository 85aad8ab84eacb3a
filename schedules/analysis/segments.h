// Analyses of reductions whose terms a condition from data chooses, as Axis::between and
// Axis::where write them. masks.h bounds their loops.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched {

/// The terms of a reduction, as select(c0, select(c1, ... values ..., identity), identity).
struct ChosenTerms {
  /// Outermost first. A condition needs to be evaluated only where all earlier ones hold.
  std::vector<ir::Conditions> conditions;
  /// They have no guards, so their gathers may be checked only where all conditions hold.
  std::vector<ir::Expr> values;
};

/// Peels the conditions off `terms`, so that a back end can predicate the gathers under them. It
/// stops at a condition with no gather under it, or with one that `is_checked` where it fails, or
/// after the `most` outermost ones.
[[nodiscard]] ChosenTerms chosen_terms(std::vector<ir::Expr> terms,
                                       const std::vector<ir::Expr>& identities,
                                       const std::function<bool(const ir::Read&)>& is_checked,
                                       std::size_t most = SIZE_MAX);

/// Conditions on indices that hold exactly where the boolean `test` does.
[[nodiscard]] ir::Conditions as_conditions(const ir::Expr& test);

/// A reducing axis is *segmented* if data gives both ends of its live terms. This returns the
/// number of live terms to expect along each such axis of `func`, whose values are `terms`. The
/// segments are taken to share what they read: 8,000 bags of 160,000 ids have 20 each.
[[nodiscard]] std::map<std::string, std::int64_t> segment_lengths(
    const ir::Program& program, const ir::Definition& func, const std::vector<ir::Expr>& terms);

/// The tensors from which the bounds of the loops of `func` come.
[[nodiscard]] std::set<std::string> tensors_in_bounds(const ir::Definition& func,
                                                      const std::vector<ir::Expr>& terms);

}  // namespace tw::sched
