// Tilewright's types, conversions and scalar ops as Halide expressions.
#pragma once

#include "dsl/ir/expr.h"
#include "generators/cpu/halide/floats.h"

namespace tw::cpu {

/// The Halide type in which `type` is stored. A bool is a byte. A 16-bit float is a uint16 of its
/// bits, because Halide's own conversions mishandle NaN.
[[nodiscard]] Halide::Type stored_type(Type type);

[[nodiscard]] Expr constant_of(const Floats& floats, Type type, const ir::Constant& constant);
[[nodiscard]] Expr convert(const Floats& floats, const Expr& value, Type from, Type to);

/// Any op but cast, narrow and bit_cast, with the meaning that dsl/ir/expr.h gives it.
[[nodiscard]] Expr apply_op(const Floats& floats, ir::Op op, const std::vector<Expr>& args);

}  // namespace tw::cpu
