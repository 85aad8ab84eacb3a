#include "dsl/transforms/algebra.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "dsl/ir/arithmetic.h"
#include "dsl/ir/number.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::algebra {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_literal(const Expr& value) { return as<Constant>(value) != nullptr; }

/// The value of a positive, finite constant, or else 0.
double scale_in(const Expr& value) {
  const auto* constant = as<Constant>(value);
  return constant != nullptr && constant->real > 0 && constant->real < kInfinity ? constant->real
                                                                                 : 0;
}

Expr literal(Type type, const Constant& value) {
  return is_float(type) ? make_constant(type, value.real) : make_integer(type, value.integer);
}

Expr negation(const Expr& condition) {
  const Apply* negated = as(condition, Op::bit_not);
  return negated != nullptr ? negated->args[0] : applied(Op::bit_not, {condition});
}

Expr widened(const Expr& value, Type type) {
  if (const auto* constant = as<Constant>(value)) {
    return make_constant(type, round_to(value->type, constant->real));
  }
  if (const Apply* select = as(value, Op::select)) {
    return applied(Op::select, {select->args[0], widened(select->args[1], type),
                                widened(select->args[2], type)});
  }
  const Apply* narrow = as(value, Op::narrow);
  return make_cast(
      type, narrow != nullptr && !is_wider(narrow->args[0]->type, type) ? narrow->args[0] : value);
}

/// Folds `node` to a constant if all of its operands are constants.
Expr folded(const Expr& node, const Apply& call) {
  if (call.op == Op::narrow || call.op == Op::bit_cast) return node;
  if (!std::ranges::all_of(call.args, is_literal)) return node;
  const Constant& first = *as<Constant>(call.args.front());
  const Type from = call.args.front()->type;
  if (call.op == Op::cast) return literal(node->type, apply_cast(node->type, from, first));
  return literal(node->type, apply_op(call.op, from, first, *as<Constant>(call.args.back())));
}

Expr plain_select(const Expr& node, const Apply& select) {
  const std::vector<Expr>& args = select.args;
  if (const auto* known = as<Constant>(args[0])) return args[known->integer != 0 ? 1 : 2];
  if (node->type == Type::boolean && is_literal(args[1]) && is_literal(args[2])) {
    if (same(args[1], args[2])) return args[1];
    return is_constant(args[1], 1) ? args[0] : negation(args[0]);
  }
  const bool swap =
      is_literal(args[1]) && (!is_literal(args[2]) || is_constant(args[1], -kInfinity));
  return swap ? applied(Op::select, {negation(args[0]), args[2], args[1]}) : node;
}

bool chooses_literals(const Expr& value) {
  const Apply* select = as(value, Op::select);
  return select != nullptr && is_literal(select->args[1]) && is_literal(select->args[2]);
}

/// Folds an operation into a select of two constants. That recovers the predicate from a numeric
/// mask: `select(p, 1, 0) == 0` becomes `~p`.
Expr pushed_into_choice(const Expr& node, const Apply& call) {
  const auto choice = std::ranges::find_if_not(call.args, is_literal);
  if (choice == call.args.end() || !chooses_literals(*choice) ||
      !std::all_of(choice + 1, call.args.end(), is_literal)) {
    return node;
  }
  std::vector<Expr> args = as<Apply>(*choice)->args;
  for (const int branch : {1, 2}) {
    Apply on_branch = call;
    on_branch.args[choice - call.args.begin()] = args[branch];
    args[branch] = folded(node, on_branch);
  }
  const Expr select = applied(Op::select, std::move(args));
  return plain_select(select, *as<Apply>(select));
}

/// Replaces a comparison of indices by its outcome, if that is the same everywhere.
Expr decided(const Expr& node) {
  for (const bool outcome : {true, false}) {
    const Conditions needed = implied_by(node, outcome);
    if (needed.size() == 1 && proves(needed[0])) {
      return make_integer(Type::boolean, outcome ? 1 : 0);
    }
  }
  return node;
}

Expr plain_node(const Expr& node) {
  const auto* call = as<Apply>(node);
  if (call == nullptr || call->op == Op::narrow) return node;
  if (is_widening(node)) return widened(call->args[0], node->type);
  if (call->op == Op::select) return plain_select(node, *call);
  if (call->op == Op::bit_not && node->type == Type::boolean) return negation(call->args[0]);
  if (call->op == Op::less || call->op == Op::less_equal) {
    if (const Expr outcome = decided(node); outcome != node) return outcome;
  }
  const Expr pushed = pushed_into_choice(node, *call);
  return pushed != node ? pushed : folded(node, *call);
}

/// Whether `value` is always 0 or -inf, so that multiplying by a positive scale does not change it.
bool is_additive_mask(const Expr& value) {
  if (const Apply* select = as(value, Op::select)) {
    return is_additive_mask(select->args[1]) && is_additive_mask(select->args[2]);
  }
  if (const Apply* sum = as(value, Op::add)) {
    return std::ranges::all_of(sum->args, is_additive_mask);
  }
  return is_constant(value, 0) || is_constant(value, -kInfinity);
}

/// An operation from which the scale of one operand can be factored out.
struct Layer {
  int operand = 0;
  double factor = 1;
  bool masks = false;  ///< It only turns some values into -inf, and so stays in the core.
};

std::optional<Layer> outer_layer(const Expr& value) {
  const auto* call = as<Apply>(value);
  if (call == nullptr || !is_float(value->type)) return {};
  const std::vector<Expr>& args = call->args;
  if (call->op == Op::div && scale_in(args[1]) != 0) return Layer{0, 1 / scale_in(args[1])};
  if (call->op == Op::select && is_constant(args[2], -kInfinity)) return Layer{1, 1, true};
  for (const int side : {0, 1}) {
    if (call->op == Op::mul && scale_in(args[side]) != 0) {
      return Layer{1 - side, scale_in(args[side])};
    }
    if (call->op == Op::add && is_additive_mask(args[side])) return Layer{1 - side, 1, true};
  }
  return {};
}

/// Returns the operation `value` with one operand replaced.
Expr with_operand(const Expr& value, int operand, const Expr& replacement) {
  const Apply& call = *as<Apply>(value);
  std::vector<Expr> args = call.args;
  args[operand] = replacement;
  return applied(call.op, std::move(args));
}

}  // namespace

Expr applied(Op op, std::vector<Expr> args) {
  const bool compares = kind_of(op) == OpKind::comparison;
  const Type type = compares ? Type::boolean : args.back()->type;
  const SourceLocation where = args.front()->where;
  return make_apply(type, op, std::move(args), where);
}

Expr minus_infinity(Type type) { return make_constant(type, -kInfinity); }

bool is_constant(const Expr& value, double number) {
  const auto* constant = as<Constant>(value);
  if (constant == nullptr) return false;
  return number ==
         (is_float(value->type) ? constant->real : static_cast<double>(constant->integer));
}

bool is_widening(const Expr& value) {
  const Apply* cast = as(value, Op::cast);
  return cast != nullptr && is_wider(value->type, Type::tf32) && is_float(cast->args[0]->type) &&
         is_wider(value->type, cast->args[0]->type);
}

bool uses_any(const Expr& value, const std::vector<Symbol>& axes) {
  return !used_by({value}, axes).empty();
}

std::vector<Symbol> used_by(const std::vector<Expr>& values, std::vector<Symbol> axes) {
  std::vector<std::string> used;
  for (const Expr& value : values) {
    for (const Symbol& symbol : symbols_of(value)) used.push_back(symbol.name());
  }
  std::erase_if(axes,
                [&](const Symbol& axis) { return std::ranges::count(used, axis.name()) == 0; });
  return axes;
}

Expr plain(const Expr& value) { return rewrite(value, plain_node); }

Expr scaled(const Expr& value, double factor) {
  // A scale times its reciprocal is only nearly 1, since both have been rounded.
  if (std::abs(factor - 1) < 1e-14) return value;
  if (const auto* constant = as<Constant>(value)) {
    // A bound such as the largest float must not become infinite.
    const double most = value->type == Type::f64 ? std::numeric_limits<double>::max()
                                                 : std::numeric_limits<float>::max();
    const double product = constant->real * factor;
    return make_constant(
        value->type, std::isfinite(constant->real) ? std::clamp(product, -most, most) : product);
  }
  if (const auto* call = as<Apply>(value)) {
    const Op op = call->op;
    if (op == Op::select || op == Op::min || op == Op::max || op == Op::neg || op == Op::add ||
        op == Op::sub) {
      std::vector<Expr> args = call->args;
      for (std::size_t n = op == Op::select ? 1 : 0; n < args.size(); ++n) {
        args[n] = scaled(args[n], factor);
      }
      return applied(op, std::move(args));
    }
  }
  const Scaled inside = peeled(value);
  if (inside.scale != 1) return scaled(inside.core, inside.scale * factor);
  return applied(Op::mul, {value, make_constant(value->type, factor)});
}

Scaled peeled(const Expr& value) {
  const std::optional<Layer> layer = outer_layer(value);
  if (!layer) return {1, value};
  const Scaled inside = peeled(as<Apply>(value)->args[layer->operand]);
  return {inside.scale * layer->factor,
          layer->masks ? with_operand(value, layer->operand, inside.core) : inside.core};
}

Expr scaled_like(const Expr& model, const Expr& core) {
  const std::optional<Layer> layer = outer_layer(model);
  if (!layer) return core;
  const Apply& call = *as<Apply>(model);
  Expr inside = scaled_like(call.args[layer->operand], core);
  if (layer->masks) return inside;
  const Expr result = with_operand(model, layer->operand, inside);
  return call.is_exact ? make_exact(result) : result;
}

Expr read_at(const std::string& tensor, Type type, const std::vector<Symbol>& axes, int component) {
  return make_read(
      type, {.tensor = tensor, .component = component, .indices = {axes.begin(), axes.end()}});
}

Definition define(std::string name, std::vector<Symbol> axes, std::vector<Expr> values,
                  const SourceLocation& where) {
  std::vector<int> order = row_major(axes.size());
  return {.name = std::move(name),
          .axes = std::move(axes),
          .values = std::move(values),
          .storage_order = std::move(order),
          .where = where};
}

}  // namespace tw::ir::algebra
