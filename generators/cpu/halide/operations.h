#pragma once

#include "dsl/ir/expr.h"
#include "generators/cpu/halide/floats.h"

namespace tw::cpu {

/// In memory. A bool is a byte, and a 16-bit float is its bits, as Halide's own casts mishandle
/// NaN.
[[nodiscard]] Halide::Type stored_type(Type type);

[[nodiscard]] Expr constant_of(const Floats& floats, Type type, const ir::Constant& constant);
[[nodiscard]] Expr convert(const Floats& floats, const Expr& value, Type from, Type to);

/// Any op but cast and narrow, with the meaning that dsl/ir/expr.h gives it.
[[nodiscard]] Expr apply_op(const Floats& floats, ir::Op op, const std::vector<Expr>& args);

}  // namespace tw::cpu
