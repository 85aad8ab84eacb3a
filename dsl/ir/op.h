// The scalar operations, and a table of facts about each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tw::ir {

/// Ops mean what PyTorch's do: min and max keep NaN, `floor_div` and `mod` round down, `trunc_div`
/// and `fmod` round toward zero, `round` takes ties to even, and `div` is for floats. Integers
/// wrap, and an integer divided by zero is 0. The bit ops are the logical ones on bool. A shift by
/// a negative count, or by the type's width or more, shifts every bit out.
// clang-format off
enum class Op : std::uint8_t {
  cast,    // Converts to the node's type, and always rounds.
  narrow,  // Converts to the node's type, but a back end may skip the rounding.
  neg, abs, bit_not, floor, ceil, round, trunc,
  sqrt, rsqrt, exp, exp2, expm1, log, log2, log1p, sin, cos, tanh, erf,
  add, sub, mul, div, floor_div, mod, trunc_div, fmod, pow, atan2, min, max,
  bit_and, bit_or, bit_xor,
  less, less_equal, equal, not_equal,
  select,
  shift_left, shift_right, mul_high, popcount,
  bit_cast,  // Gives the bits of its operand as a value of the node's type.
  // Gives its first operand, but has the derivative of its second. No back end sees this op, since
  // Pipeline::program has it removed.
  differentiate_as,
};
// clang-format on

enum class OpKind : std::uint8_t {
  conversion,
  bit_cast,
  arithmetic,  ///< Costs about one instruction.
  bitwise,
  rounding,        ///< Rounds to a whole number.
  elementary,      ///< A function such as exp or pow.
  division,        ///< Gives a float quotient.
  whole_division,  ///< Gives a whole quotient or its remainder, such as floor_div and mod.
  comparison,
  selection,
};

/// The types that an op's operands may have.
enum class OpDomain : std::uint8_t { any, numbers, floats, bits, integers };

struct OpFacts {
  Op op;
  std::string_view name;
  std::size_t arity;
  OpKind kind;
  OpDomain domain;
};

[[nodiscard]] std::span<const OpFacts> all_ops();
[[nodiscard]] const OpFacts& facts_of(Op op);
[[nodiscard]] inline std::string_view name_of(Op op) { return facts_of(op).name; }
[[nodiscard]] inline OpKind kind_of(Op op) { return facts_of(op).kind; }

}  // namespace tw::ir
