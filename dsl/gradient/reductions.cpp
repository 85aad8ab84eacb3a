// The adjoints of reductions that have a closed form: sums, contractions, minima and maxima.
#include <algorithm>

#include "dsl/gradient/adjoints.h"
#include "dsl/gradient/reads/solver.h"
#include "dsl/gradient/sums.h"
#include "dsl/ir/number.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

using Kind = Combiner::Kind;

bool is_operand(const Expr& value, char side, std::size_t n) {
  const auto* variable = as<Variable>(value);
  return variable != nullptr && variable->name == side + std::to_string(n);
}

/// `value` without the selects and rules around it that give a constant otherwise.
Expr unmasked(const Expr& value) {
  if (const Apply* rule = as(value, Op::differentiate_as)) return unmasked(rule->args[0]);
  const Apply* select = as(value, Op::select);
  if (select == nullptr) return value;
  if (as<Constant>(select->args[2]) != nullptr) return unmasked(select->args[1]);
  return as<Constant>(select->args[1]) != nullptr ? unmasked(select->args[2]) : value;
}

/// The type in which tensor cores can take a gradient together with `factors`, if there is one.
std::optional<Type> operand_type(const std::vector<Expr>& factors) {
  std::optional<Type> common;
  for (const Expr& factor : factors) {
    const Type type = unwidened(unmasked(factor))->type;
    if (type == arithmetic_type(type)) return {};
    if (bytes_of(type) == 1) continue;
    if (common && *common != type) return {};
    common = type;
  }
  return common.value_or(Type::bf16);
}

/// Whether the derivative of `value` only converts and masks a gradient.
bool is_a_view(const Expr& value, const Activity::Nodes& flows) {
  const auto* apply = as<Apply>(value);
  if (apply == nullptr || flows.at(value.get()) != Flow::varied) return true;
  const OpKind kind = kind_of(apply->op);
  if (kind != OpKind::conversion && kind != OpKind::selection) return false;
  const auto is_formula = [&](std::size_t n) {
    const Expr operand = unwidened(apply->args[n]);
    return as<Apply>(operand) != nullptr && flows.at(operand.get()) == Flow::varied;
  };
  // Only one operand is followed, which keeps this walk linear.
  const std::vector<std::size_t> operands = flowing_operands(*apply);
  const auto deep = std::ranges::find_if(operands, is_formula);
  return deep == operands.end() ||
         (std::ranges::count_if(operands, is_formula) == 1 && is_a_view(apply->args[*deep], flows));
}

/// The sum that gives the gradient of `factor`. It is over the axes that the factor does not use.
Sum sum_for_factor(const Definition& func, const Expr& factor) {
  Sum sum{.is_product = true, .where = func.where};
  const std::vector<Symbol> used = symbols_of(factor);
  const auto is_kept = [&](const Symbol& axis) {
    return axis.extent() == 1 || has_axis(used, axis.name());
  };
  std::ranges::copy_if(func.axes, std::back_inserter(sum.axes), is_kept);
  std::ranges::copy_if(func.reduction->axes, std::back_inserter(sum.axes), is_kept);
  std::ranges::remove_copy_if(domain_of(func), std::back_inserter(sum.over), is_kept);
  return sum;
}

void through_contraction(Adjoints& adjoints, const Definition& func, const Expr& product,
                         Gradient gradient) {
  Builder& builder = adjoints.builder;
  const std::vector<Expr>& factors = as<Apply>(product)->args;
  std::vector sums = {sum_for_factor(func, factors[0]), sum_for_factor(func, factors[1])};
  const std::optional<Type> type = operand_type(factors);
  if (type && *type != gradient.type && !(sums[0].over.empty() && sums[1].over.empty())) {
    const std::string name = builder.fresh_name(builder.stem_for(func.name) + "_narrow");
    builder.add(shaped_like(func, name, {converted(*type, gradient.at(func.axes))}));
    gradient = {name, *type};
  }
  const Expr g = converted(product->type, gradient.at(func.axes));
  std::vector<NodeGradient> views;
  for (std::size_t n = 0; n < 2; ++n) {
    Sum& sum = sums[n];
    sum.term = {n == 0 ? g * factors[1] : factors[0] * g};
    if (sum.over.empty() || is_a_view(factors[n], adjoints.activity.in(factors[n]))) {
      views.push_back({factors[n], sum.term});
      continue;
    }
    // The sum comes before the factor's own derivative, so that it is a matmul, and runs once.
    sum.stem = builder.stem_for(func.name) + (n == 0 ? "_left" : "_right");
    adjoints.send(func, sum.axes, {{factors[n], {summed(builder, sum)}}});
  }
  adjoints.send(func, domain_of(func), views, true);
}

/// The type that can count the terms of a reduction.
Type counter_for(const std::vector<Symbol>& axes) {
  double terms = 1;
  for (const Symbol& axis : axes) terms *= static_cast<double>(axis.extent().range().max);
  return terms <= static_cast<double>(highest_integer(Type::i32)) ? Type::i32 : Type::i64;
}

/// Returns the gradient of the term of a minimum or a maximum. Equal terms share it evenly.
///
/// The extreme is found again, in the same pass that counts the ties. The forward pass may have
/// computed its terms with other roundings, and then none would equal the extreme that it found.
Expr share_of_extreme(Builder& builder, const Definition& func, std::size_t n, Kind kind,
                      const Gradient& gradient) {
  const Expr& term = func.values[n];
  const Type counter = counter_for(func.reduction->axes);
  Combiner combiner = make_combiner(kind, term->type);
  const auto ties_of = [&](const std::string& side) {
    return choose(call(Op::equal, {make_variable(term->type, side + "0"), combiner.merged[0]}),
                  make_variable(counter, side + "1"), make_integer(counter, 0));
  };
  combiner.kind = Kind::custom;
  combiner.identity.push_back(make_integer(counter, 0));
  combiner.merged.push_back(ties_of("a") + ties_of("b"));
  Definition ties = shaped_like(func, builder.fresh_name(builder.stem_for(func.name) + "_ties"),
                                {term, make_integer(counter, 1)});
  ties.reduction = Reduction{func.reduction->axes, combiner};
  builder.add_unsaved(ties);
  const std::vector<Index> at = as_indices(func.axes);
  // As in PyTorch, a NaN has no ties, and so gives every term the gradient 0 * inf.
  return make_cast(term->type, call(Op::equal, {term, read_of(ties, at)})) *
         (converted(term->type, gradient.at(at)) / make_cast(term->type, read_of(ties, at, 1)));
}

/// If component `n` is picked together with a position that differs for every term, as in argmax,
/// returns the condition that the current term was picked. Otherwise null.
Expr is_picked(const Builder& builder, const Definition& func, std::size_t n) {
  const std::vector<Expr>& merged = func.reduction->combiner.merged;
  const Apply* own = as(merged[n], Op::select);
  const auto picks_alike = [&](std::size_t m, char first, char second) {
    const Apply* pick = as(merged[m], Op::select);
    return pick != nullptr && same(pick->args[0], own->args[0]) &&
           is_operand(pick->args[1], first, m) && is_operand(pick->args[2], second, m);
  };
  for (std::size_t m = 0; own != nullptr && m < merged.size(); ++m) {
    const bool goes_along = (picks_alike(n, 'a', 'b') && picks_alike(m, 'a', 'b')) ||
                            (picks_alike(n, 'b', 'a') && picks_alike(m, 'b', 'a'));
    if (!goes_along || bytes_of(merged[m]->type) < 4 || is_float(merged[m]->type)) continue;
    const Expr value = unmasked(func.values[m]);
    const Apply* cast = as(value, Op::cast);
    const auto* position = as<IndexValue>(cast != nullptr ? cast->args[0] : value);
    if (position == nullptr) continue;
    const Symbol picked = Symbol::axis("picked#", highest_integer(Type::i32));
    const auto terms =
        solve(builder, {func.reduction->axes, func.axes, {{position->index, picked}}});
    if (terms.size() != 1 || !terms.front().free.empty()) continue;
    return call(Op::equal,
                {func.values[m], read_of(func, as_indices(func.axes), static_cast<int>(m))});
  }
  return nullptr;
}

}  // namespace

Combiner::Kind kind_of_component(const Combiner& combiner, std::size_t n) {
  const auto* merge = as<Apply>(combiner.merged[n]);
  if (merge == nullptr || merge->args.size() != 2) return Kind::custom;
  const auto takes = [&](char first, char second) {
    return is_operand(merge->args[0], first, n) && is_operand(merge->args[1], second, n);
  };
  if (!takes('a', 'b') && !takes('b', 'a')) return Kind::custom;
  switch (merge->op) {
    case Op::add: return Kind::sum;
    case Op::mul: return Kind::product;
    case Op::min: return Kind::min;
    case Op::max: return Kind::max;
    default: return Kind::custom;
  }
}

void through_reduction(Adjoints& adjoints, const Definition& func, const Gradients& gradients) {
  const Combiner& combiner = func.reduction->combiner;
  std::vector<Expr> picked(gradients.size());
  for (std::size_t n = 0; n < gradients.size(); ++n) {
    const Kind kind = kind_of_component(combiner, n);
    if (!gradients[n] || kind == Kind::sum || kind == Kind::min || kind == Kind::max) continue;
    picked[n] = is_picked(adjoints.builder, func, n);
    // Then all components are folded, since they must share a tie in the same way.
    if (!picked[n]) return through_fold(adjoints, func, gradients);
  }
  std::vector<NodeGradient> roots;
  for (std::size_t n = 0; n < gradients.size(); ++n) {
    if (!gradients[n]) continue;
    const Expr& term = func.values[n];
    const Gradient& gradient = *gradients[n];
    const Kind kind = kind_of_component(combiner, n);
    const Apply* product = as(term, Op::mul);
    if (picked[n]) {
      roots.push_back({term, {gradient.at(func.axes), {picked[n]}}});
    } else if (kind != Kind::sum) {
      roots.push_back({term, {share_of_extreme(adjoints.builder, func, n, kind, gradient)}});
    } else if (product != nullptr && !same(product->args[0], product->args[1])) {
      through_contraction(adjoints, func, term, gradient);
    } else {
      roots.push_back({term, {gradient.at(func.axes)}});
    }
  }
  adjoints.send(func, domain_of(func), roots);
}

}  // namespace tw::ir::adjoint
