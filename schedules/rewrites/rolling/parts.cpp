#include "schedules/rewrites/rolling/parts.h"

#include "schedules/rewrites/rewrites.h"
#include "schedules/rewrites/rolling/algebra.h"

namespace tw::sched::rolling {
namespace {

/// Removes the tail mask from around the weight. The exponent is -inf in a tail, so the weight is 0
/// there already.
ir::Expr with_bare_weight(const ir::Expr& term) {
  return ir::rewrite(term, [&](const ir::Expr& node) {
    const ir::Apply* select = ir::as(node, ir::Op::select);
    if (select == nullptr || !is_constant(select->args[2], 0)) return node;
    const ir::Expr& taken = select->args[1];
    const bool is_weight = ir::is_float(taken->type) &&
                           ir::same(plain(ir::make_cast(term->type, taken)), weight_of(term->type));
    return is_weight && !ir::implied_by(select->args[0], true).empty() ? taken : node;
  });
}

}  // namespace

std::vector<Running> in_parts(const Draft& draft, std::vector<Running> running, Factoring cut,
                              const std::vector<ir::Symbol>& parts,
                              const std::vector<ir::Symbol>& inside, const std::string& role,
                              Names& names) {
  for (Running& one : running) {
    cut.whole = one.func;
    std::vector<ir::Expr> terms = partial_values(draft, cut);
    const ir::Apply* product = ir::as(one.func.values[0], ir::Op::mul);
    const auto is_weight = [&](const ir::Expr& factor) {
      return ir::same(plain(factor), weight_of(factor->type));
    };
    if (is_weight(one.func.values[0]) ||
        (product != nullptr && (is_weight(product->args[0]) || is_weight(product->args[1])))) {
      terms[0] = with_bare_weight(terms[0]);
    }
    std::vector<ir::Symbol> axes = parts;
    axes.insert(axes.end(), one.func.axes.begin(), one.func.axes.end());
    one.stem += role;
    one.func = define(names.fresh(one.stem + "_running"), axes, terms, one.func.where);
    one.func.reduction = {inside, cut.whole.reduction->combiner};
  }
  return running;
}

std::vector<ir::Expr> repaired(const Running& running, std::vector<ir::Expr> results,
                               const std::vector<std::vector<ir::Expr>>& of_part,
                               const ir::Expr& peak) {
  if (running.follows < 0) return results;
  const ir::Expr repair = decay(of_part[running.follows][0], made_finite(peak), running.rate);
  for (ir::Expr& result : results) {
    result = applied(ir::Op::mul, {result, ir::make_cast(result->type, repair)});
  }
  return results;
}

}  // namespace tw::sched::rolling
