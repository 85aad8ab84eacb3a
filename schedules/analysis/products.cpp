#include "schedules/analysis/products.h"

#include <algorithm>

namespace tw::sched {

std::optional<FactorPair> summed_factors(const ir::Definition& func, const ir::Expr& summand) {
  const ir::Apply* product = ir::as(summand, ir::Op::mul);
  const bool sums =
      ir::reduces_axes(func) && func.reduction->combiner.kind == ir::Combiner::Kind::sum;
  if (!sums || product == nullptr) return {};
  return FactorPair{product->args[0], product->args[1]};
}

bool depends_on(const ir::Expr& value, const std::string& axis) {
  return std::ranges::count(ir::symbols_of(value), axis, &ir::Symbol::name) != 0;
}

std::optional<std::size_t> owner_of(const FactorPair& factors, const std::string& axis) {
  const bool is_in_second = depends_on(factors[1], axis);
  if (depends_on(factors[0], axis) == is_in_second) return {};
  return is_in_second ? 1 : 0;
}

}  // namespace tw::sched
