#include "schedules/rewrites/rolling/moments.h"

#include <algorithm>

#include "dsl/ir/number.h"
#include "schedules/rewrites/rolling/algebra.h"

namespace tw::sched::rolling {

using ir::Expr;
using ir::Op;

namespace {

ir::Combiner moments_combiner(Type counter, Type real) {
  const Expr zero = ir::make_constant(real, 0);
  const Expr one = ir::make_integer(counter, 1);
  const auto operand = [&](const char* name) { return ir::make_variable(real, name); };

  const Expr count_a = ir::make_variable(counter, "a0");
  const Expr count_b = ir::make_variable(counter, "b0");
  const Expr count = applied(Op::add, {count_a, count_b});
  const Expr share = applied(
      Op::div, {ir::make_cast(real, count_b), ir::make_cast(real, applied(Op::max, {count, one}))});
  const Expr gap = applied(Op::sub, {operand("b1"), operand("a1")});
  const Expr shift = applied(Op::mul, {gap, share});
  // Multiplying in this order gives 0 when either side is empty, even if gap * gap would overflow.
  const Expr between =
      applied(Op::mul, {applied(Op::mul, {shift, ir::make_cast(real, count_a)}), gap});
  return {
      .kind = ir::Combiner::Kind::custom,
      .identity = {ir::make_integer(counter, 0), zero, zero},
      .merged = {count, applied(Op::add, {operand("a1"), shift}),
                 applied(Op::add, {applied(Op::add, {operand("a2"), operand("b2")}), between})}};
}

}  // namespace

Moments moments_of(const Expr& value, const std::vector<ir::Symbol>& over) {
  ir::Index length = 1;
  for (const ir::Symbol& axis : over) length = length * axis.extent();
  const Type counter =
      ir::range_of(length).max <= ir::highest_integer(Type::i32) ? Type::i32 : Type::i64;
  return {.terms = {ir::make_integer(counter, 1), value, ir::make_constant(value->type, 0)},
          .combiner = moments_combiner(counter, value->type)};
}

bool is_of_moments(const ir::Combiner& combiner) {
  const std::vector<Expr>& identity = combiner.identity;
  return identity.size() == 3 && !ir::is_float(identity[0]->type) &&
         ir::is_float(identity[1]->type) &&
         std::ranges::equal(combiner.merged,
                            moments_combiner(identity[0]->type, identity[1]->type).merged,
                            ir::ExprSame());
}

Expr squares_about(const Expr& centre, const std::vector<Expr>& moments) {
  const Expr gap = applied(Op::sub, {moments[1], centre});
  const Expr count = ir::make_cast(gap->type, moments[0]);
  const Expr squares =
      applied(Op::add, {moments[2], applied(Op::mul, {applied(Op::mul, {count, gap}), gap})});
  // An empty axis makes `centre` NaN, but an empty sum must be 0.
  const Expr zero = ir::make_constant(gap->type, 0);
  return applied(Op::select, {applied(Op::less, {zero, count}), squares, zero});
}

}  // namespace tw::sched::rolling
