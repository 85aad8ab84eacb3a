// The expressions with which `rolling` keeps a sum of exponentials finite (see group.h).
#pragma once

#include "dsl/transforms/algebra.h"

namespace tw::sched::rolling {

using namespace ir::algebra;

/// Returns the value to subtract from exponents: the maximum `peak`, or 0 if that is infinite,
/// since inf - inf would be NaN.
[[nodiscard]] ir::Expr made_finite(const ir::Expr& peak);
/// Builds exp2((value - base) * rate). With rate = log2(e), that is exp(value - base).
[[nodiscard]] ir::Expr growth(const ir::Expr& value, const ir::Expr& base, double rate);
/// The factor that rescales a sum from the maximum `before` to the reference `ref`. It is at most 1
/// even after a maximum of infinity, so that it never turns a partial sum of 0 into NaN.
[[nodiscard]] ir::Expr decay(const ir::Expr& before, const ir::Expr& ref, double rate);

}  // namespace tw::sched::rolling
