#include "dsl/reduce.h"

#include <fmt/core.h>

#include "dsl/front/reductions.h"
#include "dsl/front/restriction.h"
#include "dsl/front/value.h"
#include "dsl/ir/number.h"
#include "dsl/maths.h"

namespace tw {
namespace {

using front::Empty;
using front::hoist;
using front::ordered_type;
using Kind = ir::Combiner::Kind;

Expr accumulate(Kind kind, const Axes& axes, const Operand& x) {
  const Expr term = front::widened_term(x);
  const ir::Combiner combiner = ir::make_combiner(kind, ir::arithmetic_type(term.type()));
  return hoist(
      {std::string(ir::name_of(kind)), axes, {term}, combiner, Empty::allowed, x.where})[0];
}

Expr extreme(Kind kind, const Axes& axes, const Operand& x) {
  const ir::Combiner combiner = ir::make_combiner(kind, ordered_type(x.type()));
  const Expr found =
      hoist({std::string(ir::name_of(kind)), axes, {x}, combiner, Empty::refused, x.where})[0];
  return x.type() == boolean ? cast(boolean, {found, x.where}) : found;
}

Expr count_of(const Axes& axes) {
  Expr count = 1;
  for (const Axis& axis : axes.list) count = count * axis.extent();
  return count;
}

Expr count_of_terms(const Axes& axes, const Caller& where) {
  return front::is_restricted(axes) ? sum(axes, Operand(1, where)) : count_of(axes);
}

Expr position_of_extreme(Kind kind, const Axes& axes, const Operand& x) {
  Expr position = 0;
  for (const Axis& axis : axes.list) position = position * axis.extent() + axis;
  const auto count = front::plain_index(count_of(axes));
  const Type counter = count && ir::range_of(*count).max <= ir::highest_integer(i32) ? i32 : i64;
  const std::vector identity = {ir::make_combiner(kind, ordered_type(x.type())).identity[0],
                                ir::make_integer(counter, ir::highest_integer(counter))};
  const auto merge = [&](const Tuple& a, const Tuple& b) {
    const Expr earlier = a[1] < b[1];
    Expr wins = (kind == Kind::max ? a[0] > b[0] : a[0] < b[0]) | ((a[0] == b[0]) & earlier);
    if (ir::is_float(x.type())) wins = wins | (isnan(a[0]) & (~isnan(b[0]) | earlier));
    return Tuple{select(wins, a[0], b[0]), select(wins, a[1], b[1])};
  };
  const Tuple best = hoist({fmt::format("arg{}", ir::name_of(kind)),
                            axes,
                            {x, position},
                            front::custom_combiner("reduce", identity, merge, x.where),
                            Empty::refused,
                            x.where});
  Expr found = cast(i64, {best[1], x.where});
  if (!front::is_restricted(axes)) return found;
  return select(found == ir::highest_integer(counter), -1, found);
}

}  // namespace

Expr sum(const Axes& axes, const Operand& x) { return accumulate(Kind::sum, axes, x); }
Expr product(const Axes& axes, const Operand& x) { return accumulate(Kind::product, axes, x); }
Expr min(const Axes& axes, const Operand& x) { return extreme(Kind::min, axes, x); }
Expr max(const Axes& axes, const Operand& x) { return extreme(Kind::max, axes, x); }
Expr argmin(const Axes& axes, const Operand& x) { return position_of_extreme(Kind::min, axes, x); }
Expr argmax(const Axes& axes, const Operand& x) { return position_of_extreme(Kind::max, axes, x); }

Expr mean(const Axes& axes, const Operand& x) {
  const Expr total = sum(axes, ir::is_float(x.type()) ? x : Operand(cast(f32, x), x.where));
  return true_div({total, x.where}, count_of_terms(axes, x.where));
}

Tuple reduce(const Axes& axes, const Tuple& values, const Tuple& identity,
             const std::function<Tuple(const Tuple&, const Tuple&)>& merge, const Caller& caller) {
  const ir::Combiner combiner = front::custom_combiner(
      "reduce", front::identity_for("reduce", values, identity, caller), merge, caller);
  return hoist({"reduce", axes, values, combiner, Empty::allowed, caller});
}

}  // namespace tw
