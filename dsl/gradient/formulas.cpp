#include "dsl/gradient/formulas.h"

#include <algorithm>
#include <ranges>
#include <span>

namespace tw::ir::adjoint {
namespace {

bool reads_data(const Expr& value) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) {
    found |= as<Read>(node) != nullptr || as<Variable>(node) != nullptr;
  });
  return found;
}

Expr sum_of_range(std::span<const Expr> terms, Type type) {
  constexpr std::size_t kLongestChain = 16;
  if (terms.size() > kLongestChain) {
    const std::size_t half = terms.size() / 2;
    return sum_of_range(terms.first(half), type) + sum_of_range(terms.subspan(half), type);
  }
  Expr total = make_constant(type, 0);
  for (const Expr& term : terms) total = total + converted(type, term);
  return total;
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  if (is_number(a, 0)) return b;
  if (is_number(b, 0)) return a;
  const Apply* negated = as(b, Op::neg);
  return negated != nullptr ? call(Op::sub, {a, negated->args[0]}) : call(Op::add, {a, b});
}

Expr operator-(const Expr& a, const Expr& b) {
  return is_number(a, 0) || is_number(b, 0) ? a + -b : call(Op::sub, {a, b});
}

Expr operator-(const Expr& a) {
  if (const auto* constant = as<Constant>(a)) return number(a, 0 - constant->real);
  const Apply* negated = as(a, Op::neg);
  return negated != nullptr ? negated->args[0] : call(Op::neg, {a});
}

Expr operator*(const Expr& a, const Expr& b) {
  if (is_number(a, 0) || is_number(b, 1)) return a;
  if (is_number(b, 0) || is_number(a, 1)) return b;
  return call(Op::mul, {a, b});
}

Expr operator/(const Expr& a, const Expr& b) { return is_number(b, 1) ? a : call(Op::div, {a, b}); }

Expr call(Op op, std::vector<Expr> args) {
  const Type type = kind_of(op) == OpKind::comparison ? Type::boolean : args.back()->type;
  SourceLocation where = args.back()->where;
  return make_apply(type, op, std::move(args), std::move(where));
}

Expr choose(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (const auto* known = as<Constant>(condition)) return known->integer != 0 ? if_true : if_false;
  return same(if_true, if_false) ? if_true : call(Op::select, {condition, if_true, if_false});
}

Expr negation_of(const Expr& condition) {
  const auto* test = as<Apply>(condition);
  if (test == nullptr) return call(Op::bit_not, {condition});
  if (test->op == Op::bit_not) return test->args[0];
  if (test->op == Op::equal) return call(Op::not_equal, test->args);
  if (test->op == Op::not_equal) return call(Op::equal, test->args);
  const bool orders = test->op == Op::less || test->op == Op::less_equal;
  if (!orders || is_float(test->args[0]->type)) return call(Op::bit_not, {condition});
  return call(test->op == Op::less ? Op::less_equal : Op::less, {test->args[1], test->args[0]});
}

Expr compare(Op op, const Index& a, const Index& b) {
  return call(op, {make_index_value(a), make_index_value(b)});
}

Expr number(const Expr& like, double value) { return make_constant(like->type, value); }

bool is_number(const Expr& expr, double value) {
  const auto* constant = as<Constant>(expr);
  return constant != nullptr &&
         (is_float(expr->type) ? constant->real : static_cast<double>(constant->integer)) == value;
}

Expr sum_of(const std::vector<Expr>& terms, Type type) { return sum_of_range(terms, type); }

Expr converted(Type type, const Expr& value) {
  if (value->type == type) return value;
  if (is_number(value, 0)) return make_constant(type, 0);
  if (Expr source = unwidened(value); source->type == type) return source;
  const Expr wide = widened(value);
  if (!is_wider(wide->type, type)) return make_cast(type, wide);
  return make_apply(type, Op::narrow, {wide}, value->where);
}

Expr widened(const Expr& value) { return make_cast(arithmetic_type(value->type), value); }

Expr unwidened(const Expr& value) {
  const Apply* cast = as(value, Op::cast);
  const bool widens = cast != nullptr && is_float(cast->args[0]->type) &&
                      value->type == arithmetic_type(value->type) &&
                      is_wider(value->type, cast->args[0]->type);
  return widens ? unwidened(cast->args[0]) : value;
}

// Conditions on indices join in one select. One on data gets its own, as in Axes::where, since the
// gathers under it are guarded by it.
Expr selected(const Masked& masked) {
  const Expr zero = number(masked.value, 0);
  Expr value = masked.value;
  std::vector<Expr> on_indices;
  for (const Expr& condition : std::views::reverse(masked.conditions)) {
    if (reads_data(condition)) {
      value = choose(condition, value, zero);
    } else {
      on_indices.insert(on_indices.begin(), condition);
    }
  }
  return on_indices.empty() ? value : choose(all_of(on_indices), value, zero);
}

Expr all_of(const std::vector<Expr>& conditions) {
  Expr all;
  for (const Expr& condition : conditions)
    all = all ? call(Op::bit_and, {all, condition}) : condition;
  return all;
}

bool uses_any(const Expr& value, const std::vector<Symbol>& axes) {
  return std::ranges::any_of(symbols_of(value),
                             [&](const Symbol& symbol) { return has_axis(axes, symbol.name()); });
}

bool has_axis(const std::vector<Symbol>& axes, const std::string& name) {
  return std::ranges::find(axes, name, &Symbol::name) != axes.end();
}

std::vector<Index> as_indices(const std::vector<Symbol>& axes) {
  return {axes.begin(), axes.end()};
}

}  // namespace tw::ir::adjoint
