#include "dsl/front/restriction.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "dsl/transforms/guards.h"

namespace tw::front {
namespace {

std::set<std::string> axes_used_by(const ir::Expr& value) {
  std::set<std::string> names;
  for (const ir::Symbol& symbol : ir::symbols_of(value)) {
    if (symbol.is_axis()) names.insert(symbol.name());
  }
  return names;
}

ir::Expr only_where(const ir::Expr& condition, const ir::Expr& term, const ir::Expr& otherwise) {
  return ir::make_apply(term->type, ir::Op::select,
                        {condition, ir::with_guards(term, condition), otherwise}, term->where);
}

/// Whether `term` is a matmul's product, and both factors use every axis of `condition`. Masking
/// each factor then keeps the sum a matmul, which tensor cores can compute.
bool can_mask_factors(const ir::Expr& term, const ir::Expr& condition) {
  const ir::Apply* product = ir::as(term, ir::Op::mul);
  if (product == nullptr) return false;
  const std::set<std::string> left = axes_used_by(product->args[0]);
  const std::set<std::string> right = axes_used_by(product->args[1]);
  const std::set<std::string> masked = axes_used_by(condition);
  return std::ranges::includes(left, masked) && std::ranges::includes(right, masked) &&
         !std::ranges::includes(left, right) && !std::ranges::includes(right, left);
}

}  // namespace

bool is_restricted(const Axes& axes) { return !axes.segments.empty() || !axes.conditions.empty(); }

std::vector<Expr> parts_of(const Axes& axes) {
  std::vector<Expr> parts = axes.conditions;
  parts.insert(parts.end(), axes.list.begin(), axes.list.end());
  for (const Axes::Segment& segment : axes.segments) {
    parts.insert(parts.end(), {segment.start, segment.end});
  }
  return parts;
}

std::vector<ir::Expr> restricted(const Axes& axes, std::vector<ir::Expr> terms,
                                 const ir::Combiner& combiner, const SourceLocation& where) {
  ir::Substitution shifted;
  std::vector<ir::Expr> conditions;
  for (const Axes::Segment& segment : axes.segments) {
    const ir::Symbol& axis = *segment.axis.value().declaration->symbol;
    const auto cut = [&](const Expr& end) {
      const ir::Index position = ir::substitute(to_index(end, where), shifted);
      return ir::min(ir::max(position, 0), axis.extent());
    };
    const ir::Index start = cut(segment.start);
    conditions.push_back(ir::make_apply(
        boolean, ir::Op::less,
        {ir::make_index_value(axis), ir::make_index_value(cut(segment.end) - start)}, where));
    shifted[axis.name()] = start + axis;
  }
  for (const Expr& condition : axes.conditions) {
    conditions.push_back(ir::substitute(converted(condition, boolean), shifted));
  }
  for (std::size_t n = 0; n < terms.size(); ++n) {
    ir::Expr& term = terms[n];
    term = ir::substitute(term, shifted);
    for (const ir::Expr& condition : std::views::reverse(conditions)) {
      if (combiner.kind != ir::Combiner::Kind::sum || !can_mask_factors(term, condition)) {
        term = only_where(condition, term, combiner.identity[n]);
        continue;
      }
      std::vector<ir::Expr> factors = ir::as<ir::Apply>(term)->args;
      for (ir::Expr& factor : factors) factor = only_where(condition, factor, combiner.identity[n]);
      term = ir::make_apply(term->type, ir::Op::mul, factors, term->where);
    }
  }
  return terms;
}

}  // namespace tw::front
