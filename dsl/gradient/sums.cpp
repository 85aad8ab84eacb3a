#include "dsl/gradient/sums.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

/// Whether `factor` is a read that gives 0 wherever `condition` fails, once it is padded.
bool is_zero_outside(const Builder& builder, const Expr& factor, const Expr& condition) {
  const auto* read = as<Read>(unwidened(factor));
  const Conditions bounds = implied_by(condition, true);
  const bool is_one_bound =
      bounds.size() == 1 && implied_by(condition, false).size() == 1 &&
      (as(condition, Op::less) != nullptr || as(condition, Op::less_equal) != nullptr);
  if (read == nullptr || !is_one_bound) return false;
  const bool is_checked = std::ranges::any_of(read->indices, is_data_dependent);
  return (read->fill ? is_zero(read->fill) : !is_checked) &&
         std::ranges::count(unproved_bounds(read->indices, builder.shape_of(read->tensor)),
                            bounds.front()) != 0;
}

bool uses_all_axes_of(const Expr& factor, const Expr& condition) {
  const std::vector<Symbol> used = symbols_of(factor);
  return std::ranges::all_of(symbols_of(condition), [&](const Symbol& symbol) {
    return !symbol.is_axis() || has_axis(used, symbol.name());
  });
}

/// Moves the conditions of a product onto the factors that have their axes, so that the sum stays
/// a matmul.
Masked with_masked_factors(const Builder& builder, const Masked& product) {
  const std::vector<Expr>& factors = as<Apply>(product.value)->args;
  std::vector<Masked> masked = {{factors[0]}, {factors[1]}};
  std::vector<Expr> left;
  for (const Expr& condition : product.conditions) {
    const auto is_padding = [&](const Expr& it) { return is_zero_outside(builder, it, condition); };
    if (std::ranges::any_of(factors, is_padding)) continue;
    bool is_placed = false;
    for (Masked& factor : masked) {
      if (!uses_all_axes_of(factor.value, condition)) continue;
      factor.conditions.push_back(condition);
      is_placed = true;
    }
    if (!is_placed) left.push_back(condition);
  }
  return {call(Op::mul, {selected(masked[0]), selected(masked[1])}), left};
}

/// Splits a term into the factors that vary along some axes, and those that do not.
class Factoriser {
 public:
  struct Factors {
    Expr varying;
    Expr fixed;
  };

  Factoriser(const Expr& term, const std::vector<Symbol>& axes) {
    ir::visit(term, [&](const Expr& node) {
      const auto is_varying = [&](const Expr& it) { return varying_.contains(it.get()); };
      const bool varies = as<Apply>(node) != nullptr
                              ? std::ranges::any_of(as<Apply>(node)->args, is_varying)
                              : uses_any(node, axes);
      if (varies) varying_.insert(node.get());
    });
  }

  Factors of(const Expr& node) {
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    Factors factors = split(node);
    if (is_number(factors.fixed, 1)) factors.varying = node;
    return done_[node.get()] = factors;
  }

 private:
  Factors split(const Expr& node) {
    const Expr one = number(node, 1);
    if (!varying_.contains(node.get())) return {one, node};
    const auto* apply = as<Apply>(node);
    if (apply == nullptr || (apply->op != Op::mul && apply->op != Op::div && apply->op != Op::neg))
      return {node, one};
    const Factors a = of(apply->args.front());
    if (apply->op == Op::neg) return {a.varying, -a.fixed};
    const Expr& second = apply->args.back();
    if (apply->op == Op::mul) return {a.varying * of(second).varying, a.fixed * of(second).fixed};
    if (varying_.contains(second.get())) return {a.varying / second, a.fixed};
    return {a.varying, a.fixed / second};
  }

  std::unordered_set<const ExprNode*> varying_;
  std::unordered_map<const ExprNode*, Factors> done_;
};

Expr defined_sum(Builder& builder, const Sum& sum, const Expr& term) {
  Definition func{.name = builder.fresh_name(sum.stem),
                  .values = {term},
                  .reduction = Reduction{sum.over, make_combiner(Combiner::Kind::sum, term->type)},
                  .where = sum.where};
  const std::vector<Symbol> used = symbols_of(term);
  for (const Symbol& axis : sum.axes) {
    if (axis.range().max <= 0 || has_axis(used, axis.name())) func.axes.push_back(axis);
  }
  for (const int d : sum.storage_order) {
    const auto kept = std::ranges::find(func.axes, sum.axes[d].name(), &Symbol::name);
    if (kept != func.axes.end())
      func.storage_order.push_back(static_cast<int>(kept - func.axes.begin()));
  }
  return read_of(builder.add(func), as_indices(func.axes));
}

}  // namespace

Expr summed(Builder& builder, const Sum& sum) {
  if (sum.over.empty() || is_number(sum.term.value, 0)) return selected(sum.term);
  Masked inside{sum.term.value};
  Masked outside;
  for (const Expr& condition : sum.term.conditions)
    (uses_any(condition, sum.over) ? inside : outside).conditions.push_back(condition);
  if (sum.is_product && as(inside.value, Op::mul) != nullptr)
    inside = with_masked_factors(builder, inside);
  // A fixed factor stays under a condition, since it may be NaN where no term counts.
  if (!inside.conditions.empty()) {
    outside.value = defined_sum(builder, sum, selected(inside));
    return selected(outside);
  }
  const auto [varying, fixed] = Factoriser(inside.value, sum.over).of(inside.value);
  Index count = 1;
  for (const Symbol& axis : sum.over) count = count * axis.extent();
  const Expr total = !is_number(varying, 1) ? defined_sum(builder, sum, varying)
                     : count.constant()     ? make_integer(fixed->type, count.offset())
                                            : make_cast(fixed->type, make_index_value(count));
  outside.value = is_number(fixed, -1) ? -total : total * fixed;
  return selected(outside);
}

Masked simplified(const Masked& masked) {
  Masked result{masked.value};
  Conditions given;
  const auto is_impossible = [&](const Expr& condition, bool outcome) {
    return std::ranges::any_of(implied_by(condition, outcome), [&](const Less& it) {
      return proves({it.right, it.left + 1}, given);
    });
  };
  for (const Expr& condition : masked.conditions) {
    if (is_impossible(condition, true)) return {number(masked.value, 0)};
    if (is_impossible(condition, false)) continue;
    result.conditions.push_back(condition);
    for (const Less& known : implied_by(condition, true)) given.push_back(known);
  }
  return result;
}

}  // namespace tw::ir::adjoint
