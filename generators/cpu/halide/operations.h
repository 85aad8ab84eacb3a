#pragma once

#include "dsl/ir/expr.h"
#include "generators/cpu/halide/floats.h"

namespace tw::cpu {

/// In an expression. 16-bit floats are their bits, as Halide's own casts mishandle NaN.
[[nodiscard]] Halide::Type value_type(Type type);
/// In memory, where a bool is a byte.
[[nodiscard]] Halide::Type stored_type(Type type);

[[nodiscard]] Expr constant_of(const Floats& floats, Type type, const ir::Constant& constant);
[[nodiscard]] Expr convert(const Floats& floats, const Expr& value, Type from, Type to);

/// Any op but cast and narrow, with the meaning that dsl/ir/expr.h gives it.
[[nodiscard]] Expr apply_op(const Floats& floats, ir::Op op, const std::vector<Expr>& args);

}  // namespace tw::cpu
