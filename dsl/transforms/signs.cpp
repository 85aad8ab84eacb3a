#include "dsl/transforms/signs.h"

#include <algorithm>
#include <cmath>

namespace tw::ir {
namespace {

bool is_multiple_of(double divisor, const Expr& value) {
  const auto* constant = as<Constant>(value);
  return constant != nullptr && std::fmod(constant->real, divisor) == 0;
}

}  // namespace

Signs::Signs(const Program& program) {
  for (const Definition& func : program.definitions) {
    for (const Expr& value : expressions_of(func)) {
      ir::visit(value, [&](const Expr& node) {
        if (is_never_negative(node)) nodes_.insert(node);
      });
    }
    const bool keeps_sign =
        !func.reduction || (func.reduction->combiner.kind != Combiner::Kind::custom &&
                            !(func.reduction->cumulative && func.reduction->cumulative->exclusive));
    if (keeps_sign && func.carries.empty() && !func.scatter &&
        std::ranges::all_of(func.values,
                            [&](const Expr& value) { return nodes_.contains(value); })) {
      funcs_.insert(func.name);
    }
  }
}

bool Signs::may_leave_domain(const Expr& node) const {
  const auto* apply = as<Apply>(node);
  if (apply == nullptr || !is_float(node->type)) return false;
  switch (apply->op) {
    case Op::pow: return !nodes_.contains(apply->args[0]) && !is_multiple_of(1, apply->args[1]);
    case Op::sqrt:
    case Op::rsqrt:
    case Op::log:
    case Op::log2:
    case Op::log1p: return !nodes_.contains(apply->args[0]);
    default: return false;
  }
}

// The operands of `node` have been judged already. NaN does not count as negative.
bool Signs::is_never_negative(const Expr& node) const {
  const auto known = [&](const Expr& operand) { return nodes_.contains(operand); };
  if (node->type == Type::boolean) return true;
  if (const auto* constant = as<Constant>(node)) {
    return !(constant->real < 0) && constant->integer >= 0;
  }
  if (const auto* value = as<IndexValue>(node)) return range_of(value->index).min >= 0;
  if (const auto* read = as<Read>(node)) {
    return funcs_.contains(read->tensor) && (!read->fill || known(read->fill));
  }
  const auto* apply = as<Apply>(node);
  if (apply == nullptr || !is_float(node->type)) return false;
  const std::vector<Expr>& args = apply->args;
  switch (apply->op) {
    case Op::abs:
    case Op::exp:
    case Op::exp2:
    case Op::sqrt:
    case Op::rsqrt: return true;
    case Op::max: return std::ranges::any_of(args, known);
    case Op::pow: return known(args[0]) || is_multiple_of(2, args[1]);
    case Op::mul: return same(args[0], args[1]) || std::ranges::all_of(args, known);
    case Op::cast:
    case Op::narrow:
    case Op::add:
    case Op::div:
    case Op::min:
    case Op::log1p:
    case Op::tanh:
    case Op::select: return std::ranges::all_of(args, known);
    default: return false;
  }
}

}  // namespace tw::ir
