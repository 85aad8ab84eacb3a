#include "generators/cpu/halide/operations.h"

#include <bit>
#include <cmath>

#include "dsl/ir/number.h"
#include "generators/cpu/halide/functions.h"

namespace tw::cpu {
namespace {

using Halide::cast;
using Halide::select;
using ir::Op;

/// The Halide type of `type` in an expression, where a bool is one bit.
Halide::Type value_type(Type type) {
  return type == Type::boolean ? Halide::Bool() : stored_type(type);
}

Expr u32(std::uint32_t value) { return Expr(value); }

/// Whether the float32 with these bits is NaN.
Expr holds_nan(const Expr& bits) { return cast<std::int32_t>(bits & u32(0x7fffffff)) > 0x7f800000; }

/// Rounds the bits of a float32 to nearest even at bit `dropped`. The caller must discard the lower
/// bits.
Expr round_bits(const Expr& bits, int dropped) {
  const Expr rounded = bits + u32((1U << (dropped - 1)) - 1) + ((bits >> dropped) & u32(1));
  return select(holds_nan(bits), u32(0x7fc00000), rounded);
}

/// The fields of f16 or of an 8-bit float, whose exponents are shorter than a float32's.
struct SmallFloat {
  explicit SmallFloat(Type type)
      : width(8 * ir::bytes_of(type)),
        dropped(23 - ir::fraction_bits(type)),
        bias((1 << (width - ir::fraction_bits(type) - 2)) - 1),
        has_infinity(type != Type::f8e4m3) {}

  [[nodiscard]] std::uint32_t sign() const { return 1U << (width - 1); }
  /// What a float32's exponent has more, and the bits of the largest exponent, both in its place.
  [[nodiscard]] std::uint32_t bias_gap() const { return (127 - bias) << 23; }
  [[nodiscard]] std::uint32_t top_exponent() const { return (2 * bias + 1) << 23; }

  int width;
  int dropped;  ///< The bits of a float32's fraction that the type lacks.
  int bias;
  bool has_infinity;
};

Expr from_small_float(const Expr& small, const SmallFloat& format) {
  const Expr bits = cast<std::uint32_t>(small);
  const Expr size = (bits & u32(format.sign() - 1)) << format.dropped;
  const Expr normal = size + u32(format.bias_gap());
  // A subnormal is read as if it had a leading 1, which is then taken off.
  const Expr subnormal = bits_of(float_from(size + u32(format.bias_gap() + (1U << 23))) -
                                 std::ldexp(1.0F, 1 - format.bias));
  const Expr exponent = size & u32(format.top_exponent());
  const Expr is_special = format.has_infinity ? exponent == u32(format.top_exponent())
                                              : size == u32((format.sign() - 1) << format.dropped);
  const Expr result =
      select(exponent == u32(0), subnormal, is_special, size | u32(0x7f800000), normal);
  return float_from(result | ((bits & u32(format.sign())) << (32 - format.width)));
}

Expr to_small_float(const Expr& x, const SmallFloat& format) {
  const int dropped = format.dropped;
  const Expr bits = bits_of(x);
  const Expr size = bits & u32(0x7fffffff);
  const Expr order = cast<std::int32_t>(size);
  const Expr odd = (size >> dropped) & u32(1);
  const Expr normal = (size - u32(format.bias_gap() + 1 - (1U << (dropped - 1))) + odd) >> dropped;
  // The last place of `step` is worth one subnormal, so adding it does the rounding.
  const float step = std::ldexp(1.0F, dropped + 1 - format.bias);
  const Expr subnormal = bits_of(float_from(size) + step) - u32(std::bit_cast<std::uint32_t>(step));
  // Without an infinity, a value saturates at the largest number, which lies just below NaN.
  const std::uint32_t most =
      format.has_infinity ? format.top_exponent() >> dropped : format.sign() - 2;
  const Expr overflows = order >= static_cast<int>((most << dropped) + format.bias_gap());
  const Expr result = select(holds_nan(bits), u32(format.width == 16 ? 0x7e00 : 0x7f), overflows,
                             u32(most), order < ((128 - format.bias) << 23), subnormal, normal);
  return cast(Halide::UInt(format.width),
              result | ((bits >> (32 - format.width)) & u32(format.sign())));
}

/// Rounds a float64 to float32 by round-to-odd, so that a second rounding to a shorter type is
/// still correct.
Expr round_to_odd(const Floats& f, const Expr& x) {
  const Expr nearest = f.keep(f.hide(cast<float>(x)));
  const Expr back = f.hide(cast<double>(nearest));
  const Expr toward_zero = bits_of(nearest) - cast<std::uint32_t>(magnitude(back) > magnitude(x));
  return float_from(toward_zero | cast<std::uint32_t>(back != x));
}

Expr to_short_float(const Floats& f, const Expr& value, Type to) {
  // PyTorch reaches an 8-bit float by way of the nearest float32.
  if (ir::is_float8(to)) return to_small_float(f.keep(f.hide(cast<float>(value))), SmallFloat(to));
  const bool exact = value.type() == Halide::Float(32) || value.type().bits() <= 16;
  const Expr x = f.keep(exact ? cast<float>(value) : round_to_odd(f, f.keep(cast<double>(value))));
  if (to == Type::f16) return to_small_float(x, SmallFloat(to));
  if (to == Type::bf16) return cast<std::uint16_t>(round_bits(bits_of(x), 16) >> 16);
  return float_from(round_bits(bits_of(x), 13) & u32(0xffffe000));
}

/// Converts a float to an integer `type`, wrapping as PyTorch does. NaN and values outside int64's
/// range give the type's minimum.
Expr to_integer(const Floats& f, const Expr& value, Halide::Type type) {
  const Expr x = f.keep(value);
  const Expr fits = magnitude(x) < cast(x.type(), 0x1p63F);
  const Expr whole = f.hide(cast<std::int64_t>(choose(fits, x, cast(x.type(), 0))));
  return select(fits, cast(type, cast<std::uint64_t>(whole)), type.min());
}

Expr round_with(const Floats& f, Expr (*round)(Expr), const Expr& x) {
  return f.hide(round(f.hide(x)));
}

/// Float floor division or modulo by PyTorch's method, which is correct even where a / b rounds to
/// a whole number.
Expr floor_divide(const Floats& f, Op op, const Expr& a, const Expr& b) {
  const Expr rest = apply_function(f, Op::fmod, {a, b});
  const Expr wrong_side = rest != 0 && (b < 0) != (rest < 0);
  if (op == Op::mod) return choose(wrong_side, rest + b, rest);
  const Expr quotient = (a - rest) / b;
  const Expr lowered = f.keep(choose(wrong_side, quotient - 1, quotient));
  const Expr whole = round_to_even(lowered);
  return choose(b == 0, a / b, choose(lowered == 0, times_sign(magnitude(lowered), a / b), whole));
}

Expr float_op(const Floats& f, Op op, const std::vector<Expr>& args) {
  const Expr& a = args.front();
  const Expr& b = args.back();
  switch (op) {
    case Op::neg: return negate(a);
    case Op::abs: return magnitude(a);
    case Op::floor: return round_with(f, Halide::floor, a);
    case Op::ceil: return round_with(f, Halide::ceil, a);
    case Op::round: return round_to_even(f.keep(a));
    case Op::trunc: return round_with(f, Halide::trunc, a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::floor_div:
    case Op::mod: return floor_divide(f, op, f.keep(a), f.keep(b));
    case Op::trunc_div: return round_with(f, Halide::trunc, a / b);
    // The inner select is x86's own min or max, which gives `a` if either is NaN.
    case Op::min: return choose(b == b, choose(b < a, b, a), b);
    case Op::max: return choose(b == b, choose(a < b, b, a), b);
    default: return apply_function(f, op, args);
  }
}

// Casts to unsigned for wrapping arithmetic, since Halide assumes that signed overflow never
// happens.
Expr wrapping(const Expr& x) { return cast(Halide::UInt(x.type().bits()), x); }

/// Integer division or remainder, floored or truncated. It corrects Halide's Euclidean division,
/// whose remainder is never negative.
Expr divide(Op op, const Expr& a, const Expr& b) {
  const Halide::Type type = a.type();
  const bool wants_quotient = op == Op::floor_div || op == Op::trunc_div;
  if (!type.is_int()) return wants_quotient ? a / b : a % b;
  const Expr divisor = select(b == -1, cast(type, 1), b);
  const Expr rest = a % divisor;
  const Expr adjust = rest != 0 && (op == Op::floor_div || op == Op::mod ? b < 0 : a < 0);
  const Expr step = select(adjust, select(b < 0, cast(type, -1), cast(type, 1)), cast(type, 0));
  if (!wants_quotient) return cast(type, wrapping(rest) - wrapping(step) * wrapping(b));
  return cast(type, select(b == -1, ~wrapping(a) + 1, wrapping(a / divisor) + wrapping(step)));
}

Expr integer_power(const Floats& f, const Expr& base, const Expr& exponent) {
  const Halide::Type type = base.type();
  Expr square = wrapping(base);
  Expr result = cast(square.type(), 1);
  for (int bit = 0; bit < type.bits(); ++bit) {
    const Expr factor = select(((exponent >> bit) & 1) != 0, square, cast(square.type(), 1));
    result = f.keep(result * factor);
    square = f.keep(square * square);
  }
  if (!type.is_int()) return result;
  return select(exponent < 0 && base != 1 && base != -1, cast(type, 0), cast(type, result));
}

Expr shift(Op op, const Expr& x, const Expr& count) {
  const Halide::Type type = x.type();
  // As an unsigned number, a negative count is too large.
  const Expr last = cast(Halide::UInt(type.bits()), type.bits() - 1);
  const Expr places = Halide::min(wrapping(count), last);
  if (op == Op::shift_right && type.is_int()) return x >> places;
  const Expr bits = op == Op::shift_left ? wrapping(x) << places : x >> places;
  return cast(type, select(wrapping(count) <= last, bits, cast(bits.type(), 0)));
}

Expr multiply_high(const Floats& f, const Expr& a, const Expr& b) {
  const Halide::Type type = a.type();
  if (type.bits() < 64) {
    return cast(type, cast(type.widen(), a) * cast(type.widen(), b) >> type.bits());
  }
  // Long multiplication of unsigned halves, and then a correction for each negative factor.
  const Expr x = f.keep(wrapping(a));
  const Expr y = f.keep(wrapping(b));
  const auto lower = [](const Expr& it) { return it & Expr(std::uint64_t{0xffffffff}); };
  const Expr first = f.keep((x >> 32) * lower(y) + (lower(x) * lower(y) >> 32));
  const Expr second = lower(x) * (y >> 32) + lower(first);
  const Expr high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32);
  return cast(type, high - (x >> 63) * y - (y >> 63) * x);
}

Expr integer_op(const Floats& f, Op op, const std::vector<Expr>& args) {
  const Expr& a = args.front();
  const Expr& b = args.back();
  const Halide::Type type = a.type();
  switch (op) {
    case Op::neg: return cast(type, ~wrapping(a) + 1);
    case Op::abs: return type.is_int() ? select(a < 0, integer_op(f, Op::neg, args), a) : a;
    case Op::bit_not: return ~a;
    case Op::add: return cast(type, wrapping(a) + wrapping(b));
    case Op::sub: return cast(type, wrapping(a) - wrapping(b));
    case Op::mul: return cast(type, wrapping(a) * wrapping(b));
    case Op::floor_div:
    case Op::mod:
    case Op::trunc_div:
    case Op::fmod: return divide(op, f.keep(a), f.keep(b));
    case Op::pow: return integer_power(f, f.keep(a), f.keep(b));
    case Op::min: return Halide::min(a, b);
    case Op::max: return Halide::max(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b);
    case Op::mul_high: return multiply_high(f, a, b);
    case Op::popcount: return cast(type, Halide::popcount(wrapping(a)));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::trunc: return a;
    default: throw ir::InternalError("not an op on integers");
  }
}

Expr bool_op(const Floats& f, Op op, std::vector<Expr> args) {
  switch (op) {
    case Op::bit_not: return !args[0];
    case Op::min:
    case Op::bit_and: return args[0] && args[1];
    case Op::max:
    case Op::bit_or: return args[0] || args[1];
    default:
      for (Expr& arg : args) arg = cast<std::uint8_t>(arg);
      return cast<std::uint8_t>(apply_op(f, op, args)) != 0;
  }
}

}  // namespace

Halide::Type stored_type(Type type) {
  const int bits = 8 * ir::bytes_of(type);
  if (ir::is_float(type)) return bits <= 16 ? Halide::UInt(bits) : Halide::Float(bits);
  return type == Type::boolean || ir::is_unsigned(type) ? Halide::UInt(bits) : Halide::Int(bits);
}

Expr constant_of(const Floats& floats, Type type, const ir::Constant& constant) {
  if (type == Type::boolean) return Expr(static_cast<int>(constant.integer)) != 0;
  if (!ir::is_float(type)) return cast(value_type(type), Expr(constant.integer));
  if (ir::bytes_of(type) <= 2) {
    std::uint16_t bits = 0;
    ir::store_real(type, &bits, constant.real);
    return cast(stored_type(type), Expr(bits));
  }
  const auto single = static_cast<float>(constant.real);
  if (std::isnormal(single) || std::bit_cast<std::uint64_t>(constant.real) == 0) {
    return type == Type::f64 ? Expr(constant.real) : Expr(single);
  }
  // Halide's comparison of expressions cannot tell -0 from 0, or NaN from any number.
  return floats.hide(float_from(type == Type::f64
                                    ? Expr(std::bit_cast<std::uint64_t>(constant.real))
                                    : Expr(std::bit_cast<std::uint32_t>(single))));
}

Expr convert(const Floats& floats, const Expr& value, Type from, Type to) {
  if (from == to) return value;
  if (from == Type::f16 || ir::is_float8(from))
    return convert(floats, from_small_float(floats.keep(value), SmallFloat(from)), Type::f32, to);
  if (from == Type::bf16) {
    return convert(floats, float_from(cast<std::uint32_t>(value) << 16), Type::f32, to);
  }
  if (to == Type::boolean) return value != 0;
  if (ir::arithmetic_type(to) != to) return to_short_float(floats, value, to);
  const Halide::Type type = value_type(to);
  if (ir::is_float(from) && !ir::is_float(to)) return to_integer(floats, value, type);
  // Halide would fold a narrowing cast into a later widening one.
  if (ir::is_float(to) && type != value.type()) return floats.hide(cast(type, value));
  if (type.bits() < value.type().bits()) return cast(type, cast(Halide::UInt(type.bits()), value));
  return cast(type, value);
}

Expr apply_op(const Floats& floats, Op op, const std::vector<Expr>& args) {
  if (op == Op::select) return choose(args[0], args[1], args[2]);
  if (args[0].type().is_bool()) return bool_op(floats, op, args);
  switch (op) {
    case Op::less: return args[0] < args[1];
    case Op::less_equal:
      // Halide rewrites a <= b as !(b < a), even under strict_float, which would be true for NaN.
      if (args[0].type().is_float()) return args[0] < args[1] || args[0] == args[1];
      return args[0] <= args[1];
    case Op::equal: return args[0] == args[1];
    case Op::not_equal: return args[0] != args[1];
    default:
      return args[0].type().is_float() ? float_op(floats, op, args) : integer_op(floats, op, args);
  }
}

}  // namespace tw::cpu
