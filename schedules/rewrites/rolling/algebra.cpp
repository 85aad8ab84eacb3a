#include "schedules/rewrites/rolling/algebra.h"

#include <cmath>

namespace tw::sched::rolling {

using ir::Expr;
using ir::Op;

Expr made_finite(const Expr& peak) {
  const Expr infinite =
      applied(Op::equal, {applied(Op::abs, {peak}), ir::make_constant(peak->type, HUGE_VAL)});
  return applied(Op::select, {infinite, ir::make_constant(peak->type, 0), peak});
}

Expr growth(const Expr& value, const Expr& base, double rate) {
  const Expr distance = applied(Op::sub, {value, base});
  if (rate == 1) return applied(Op::exp2, {distance});
  return applied(Op::exp2, {applied(Op::mul, {distance, ir::make_constant(value->type, rate)})});
}

Expr decay(const Expr& before, const Expr& ref, double rate) {
  return growth(applied(Op::min, {before, ref}), ref, rate);
}

}  // namespace tw::sched::rolling
