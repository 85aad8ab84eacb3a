#include "schedules/rewrites/rolling/masks.h"

#include "schedules/analysis/masks.h"

namespace tw::sched::rolling {

ir::Expr with_index_masks(const ir::Expr& value, const std::vector<ir::Symbol>& over) {
  return ir::rewrite(value, [&](const ir::Expr& node) { return as_index_comparison(node, over); });
}

ir::Conditions live_where(const std::vector<Running>& running) {
  std::vector<ir::Expr> terms;
  std::vector<ir::Expr> identities;
  for (const Running& one : running) {
    // A sum that follows a maximum needs no test: its weight is 0 wherever the exponent is -inf.
    if (one.follows >= 0) continue;
    const std::vector<ir::Expr>& identity = one.func.reduction->combiner.identity;
    terms.insert(terms.end(), one.func.values.begin(), one.func.values.end());
    identities.insert(identities.end(), identity.begin(), identity.end());
  }
  return live_terms(terms, identities);
}

}  // namespace tw::sched::rolling
