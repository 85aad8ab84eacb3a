#pragma once

#include "dsl/ir/expr.h"
#include "generators/cpu/halide/floats.h"

namespace tw::cpu {

/// A transcendental op, sqrt, rsqrt or fmod, on f32 or f64, with C's answers for NaN and infinity.
/// On f32 all but fmod and atan2 are vector code of our own, within 3 units in the last place. The
/// rest call libm, one lane at a time.
[[nodiscard]] Expr apply_function(const Floats& floats, ir::Op op, std::vector<Expr> args);

}  // namespace tw::cpu
