#include "dsl/maths.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "dsl/front/value.h"
#include "dsl/gradient.h"
#include "dsl/ir/arithmetic.h"
#include "dsl/ir/number.h"

namespace tw {
namespace {

using front::common_type;
using front::converted;
using front::derive;
using front::number_of;
using front::plain_index;
using ir::Op;

bool is_literal(const Expr& x) { return x.value().weak; }

Type float_type(const std::vector<Expr>& args) { return ir::wider_of(common_type(args), f32); }

// Applies `op` in the arithmetic type of `type`. If all operands are literals, so is the result.
Expr apply(Op op, Type type, const std::vector<Expr>& args, const Caller& where) {
  type = ir::arithmetic_type(type);
  std::vector<ir::Expr> nodes;
  nodes.reserve(args.size());
  for (const Expr& arg : args) nodes.push_back(converted(arg, type));
  if (!std::ranges::all_of(args, is_literal)) {
    return derive(ir::make_apply(type, op, std::move(nodes), where), args, where);
  }
  const ir::Constant folded = ir::apply_op(op, type, *ir::as<ir::Constant>(nodes.front()),
                                           *ir::as<ir::Constant>(nodes.back()));
  return ir::is_float(type) ? Expr(folded.real) : Expr(folded.integer);
}

// Whether index arithmetic can divide by `divisor`. A divisor that may be negative, or that depends
// on an axis, is left to ordinary integer division.
bool divides_indices(const ir::Index& divisor) {
  const ir::Range range = ir::range_of(divisor);
  return range.max > 0 && std::ranges::none_of(ir::symbols_of(divisor), &ir::Symbol::is_axis) &&
         (range.min >= 0 || ir::proves({-1, divisor}));
}

std::optional<ir::Index> on_indices(Op op, const ir::Index& a, const ir::Index& b,
                                    const Caller& where) try {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::min: return ir::min(a, b);
    case Op::max: return ir::max(a, b);
    case Op::floor_div: return divides_indices(b) ? std::optional(a / b) : std::nullopt;
    case Op::mod: return divides_indices(b) ? std::optional(a % b) : std::nullopt;
    default: return std::nullopt;
  }
} catch (const AlgorithmError& overflow) {
  // An Index has no source location, so the user's line is added here.
  throw AlgorithmError(overflow.what(), where);
}

Op on_booleans(Op op, const Caller& where) {
  if (op == Op::add || op == Op::max) return Op::bit_or;
  if (op == Op::mul || op == Op::min) return Op::bit_and;
  throw AlgorithmError(fmt::format("{} has no meaning for bool. Use ~ or ^, or convert with "
                                   "cast(i32, ...).",
                                   ir::name_of(op)),
                       where);
}

Expr arithmetic(Op op, const Expr& a, const Expr& b, const Caller& where) {
  const auto x = plain_index(a);
  const auto y = plain_index(b);
  if (x && y && !(is_literal(a) && is_literal(b))) {
    if (const auto index = on_indices(op, *x, *y, where)) {
      return derive(ir::make_index_value(*index), {a, b}, where);
    }
  }
  const Type type = common_type({a, b});
  return apply(type == boolean ? on_booleans(op, where) : op, type, {a, b}, where);
}

Expr bitwise(Op op, const std::vector<Expr>& args, const Caller& where) {
  const Type type = common_type(args);
  if (type == boolean && (op == Op::bit_and || op == Op::bit_or)) {
    const double neutral = op == Op::bit_and ? 1 : 0;
    if (number_of(args[0]) == neutral) return args[1];
    if (number_of(args[1]) == neutral) return args[0];
  }
  if (op == Op::bit_and && plain_index(args[0]) && is_literal(args[1]) && plain_index(args[1])) {
    const std::int64_t modulus = *plain_index(args[1])->constant() + 1;
    if (modulus > 0 && std::has_single_bit(static_cast<std::uint64_t>(modulus))) {
      return arithmetic(Op::mod, args[0], modulus, where);
    }
  }
  if (!ir::is_float(type)) return apply(op, type, args, where);
  throw AlgorithmError(fmt::format("~, &, | and ^ take bool or integers, not {}. They bind tighter "
                                   "than comparisons: write (a < b) & (c < d).",
                                   ir::name_of(type)),
                       where);
}

Expr rounding(Op op, const Operand& x) {
  return ir::is_float(x.type()) ? apply(op, x.type(), {x}, x.where) : Expr(x);
}

// Whether `type` holds the literal `x` exactly. Returns true if `x` is not a literal.
bool fits(const Expr& x, Type type) {
  if (!is_literal(x) || type == i64) return true;
  const double number = *number_of(x);
  if (ir::is_float(type)) return std::isnan(number) || ir::round_to(type, number) == number;
  return static_cast<double>(ir::truncate_to(type, number)) == number;
}

// Prepares one side of a comparison. A literal is first rounded to the other side's type, so that
// `x == 0.1` can be true for an f16 x.
ir::Expr comparand(const Expr& x, Type type) {
  const Type wide = ir::arithmetic_type(type);
  if (!is_literal(x) || !ir::is_float(type)) return converted(x, wide);
  return ir::make_constant(wide, ir::round_to(type == tf32 ? f32 : type, *number_of(x)));
}

// Compares two indices, and folds the result to a constant if it can be proved either way.
Expr index_comparison(Op op, const Expr& a, const Expr& b, const Caller& where) {
  const ir::Index x = *plain_index(a);
  const ir::Index y = *plain_index(b);
  if (op == Op::less || op == Op::less_equal) {
    const ir::Index limit = op == Op::less ? y : y + 1;
    if (ir::proves({x, limit})) return true;
    if (ir::proves({limit, x + 1})) return false;
  } else if (x == y || ir::proves({x, y}) || ir::proves({y, x})) {
    return (x == y) == (op == Op::equal);
  }
  return derive(
      ir::make_apply(boolean, op, {ir::make_index_value(x), ir::make_index_value(y)}, where),
      {a, b}, where);
}

Expr comparison(Op op, const Expr& a, const Expr& b, const Caller& where) {
  if (plain_index(a) && plain_index(b)) return index_comparison(op, a, b, where);
  Type type = ir::wider_of(common_type({a, b}), u8);
  if (!ir::is_float(type) && !(fits(a, type) && fits(b, type))) type = i64;
  return derive(ir::make_apply(boolean, op, {comparand(a, type), comparand(b, type)}, where),
                {a, b}, where);
}

Expr whole_power(const Expr& base, std::int64_t exponent, const Caller& where) {
  if (exponent == 0) return cast(ir::arithmetic_type(base.type()), 1);
  if (exponent == 1) return base;
  const Expr half = whole_power(base, exponent / 2, where);
  const Expr square = arithmetic(Op::mul, half, half, where);
  return exponent % 2 == 0 ? square : arithmetic(Op::mul, square, base, where);
}

// 1 + exp(-x)
Operand logistic_divisor(const Operand& x) {
  const Expr negated = apply(Op::neg, float_type({x}), {x}, x.where);
  return {arithmetic(Op::add, 1, exp({negated, x.where}), x.where), x.where};
}

}  // namespace

Expr cast(Type type, const Operand& x) {
  const ir::Expr& node = x.value().node;
  if (const auto* constant = ir::as<ir::Constant>(node)) {
    const ir::Constant value = ir::apply_cast(type, node->type, *constant);
    return derive(ir::is_float(type) ? ir::make_constant(type, value.real)
                                     : ir::make_integer(type, value.integer),
                  {}, x.where);
  }
  if (type != x.type())
    return derive(ir::make_apply(type, Op::cast, {node}, x.where), {x}, x.where);
  // A cast of a `narrow` to the same type makes its optional rounding mandatory.
  const auto* narrowed = ir::as(node, Op::narrow);
  return narrowed == nullptr
             ? Expr(x)
             : derive(ir::make_apply(type, Op::cast, narrowed->args, x.where), {x}, x.where);
}

Expr narrow(Type type, const Operand& x) {
  if (!ir::is_float(type)) {
    throw AlgorithmError(
        fmt::format("narrow takes a float type, not {0}. Use cast({0}, ...).", ir::name_of(type)),
        x.where);
  }
  const Type wide = float_type({x});
  if (type == x.type() || !ir::is_wider(wide, type))
    return derive(converted(x, type), {x}, x.where);
  return derive(ir::make_apply(type, Op::narrow, {converted(x, wide)}, x.where), {x}, x.where);
}

Expr select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  if (condition.type() != boolean) {
    throw AlgorithmError(
        fmt::format("select needs a bool condition, but {} is {}. Compare it: != 0.",
                    condition.to_string(), ir::name_of(condition.type())),
        condition.where);
  }
  Type type = common_type({if_true, if_false});
  const auto exact = [&](const Expr& x) {
    return is_literal(x) ? fits(x, type) : x.type() == type;
  };
  if (!exact(if_true) || !exact(if_false)) type = ir::arithmetic_type(type);
  if (!ir::is_float(type) && !(fits(if_true, type) && fits(if_false, type))) type = i64;
  if (const auto known = number_of(condition)) {
    const Operand& chosen = *known != 0 ? if_true : if_false;
    return derive(converted(chosen, type), {chosen}, condition.where);
  }
  return derive(
      ir::make_apply(type, Op::select,
                     {condition.value().node, converted(if_true, type), converted(if_false, type)},
                     condition.where),
      {condition, if_true, if_false}, condition.where);
}

Expr operator-(const Operand& x) {
  return ir::is_float(x.type())
             ? apply(Op::neg, x.type(), {x}, x.where)
             : arithmetic(Op::sub, x.type() == boolean ? Expr(false) : Expr(0), x, x.where);
}

Expr operator+(const Operand& a, const Operand& b) { return arithmetic(Op::add, a, b, a.where); }
Expr operator-(const Operand& a, const Operand& b) { return arithmetic(Op::sub, a, b, a.where); }
Expr operator*(const Operand& a, const Operand& b) { return arithmetic(Op::mul, a, b, a.where); }
Expr operator%(const Operand& a, const Operand& b) { return arithmetic(Op::mod, a, b, a.where); }
Expr floor_div(const Operand& a, const Operand& b) {
  return arithmetic(Op::floor_div, a, b, a.where);
}
Expr trunc_div(const Operand& a, const Operand& b) {
  return arithmetic(Op::trunc_div, a, b, a.where);
}
Expr fmod(const Operand& a, const Operand& b) { return arithmetic(Op::fmod, a, b, a.where); }
Expr minimum(const Operand& a, const Operand& b) { return arithmetic(Op::min, a, b, a.where); }
Expr maximum(const Operand& a, const Operand& b) { return arithmetic(Op::max, a, b, a.where); }

Expr operator/(const Operand& a, const Operand& b) {
  return ir::is_float(common_type({a, b})) ? true_div(a, b) : floor_div(a, b);
}

Expr true_div(const Operand& a, const Operand& b) {
  return apply(Op::div, float_type({a, b}), {a, b}, a.where);
}

Expr atan2(const Operand& y, const Operand& x) {
  return apply(Op::atan2, float_type({y, x}), {y, x}, y.where);
}

Expr pow(const Operand& base, const Operand& exponent) {
  const Type type = common_type({base, exponent});
  const std::optional<double> power = is_literal(exponent) ? number_of(exponent) : std::nullopt;
  if (!ir::is_float(type)) {
    if (power && *power >= 0)
      return whole_power(base, static_cast<std::int64_t>(*power), base.where);
    throw AlgorithmError(
        fmt::format("an integer cannot be raised to {}, only to a literal that is not "
                    "negative. Convert it with cast(f32, ...).",
                    exponent.to_string()),
        base.where);
  }
  // PyTorch also computes these powers without calling pow.
  if (power == 0.5) return sqrt(base);
  if (power == -0.5) return rsqrt(base);
  if ((power == 2 || power == 3) && ir::is_float(base.type())) {
    return whole_power(base, static_cast<std::int64_t>(*power), base.where);
  }
  return apply(Op::pow, type, {base, exponent}, base.where);
}

Expr clamp(const Operand& x, const Operand& low, const Operand& high) {
  Expr value = arithmetic(Op::min, maximum(x, low), high, x.where);
  if (!ir::is_float(value.type()) || is_literal(value)) return value;
  // As in PyTorch, x gets all of the gradient where it equals a bound.
  const auto here = [&](const Expr& part) { return Operand(part, x.where); };
  const Expr bound = select(here(here(x > high) | (high < low)), high,
                            select(here(here(x < low) & (low < high)), low, 0));
  return differentiate_as(here(value), select(here(here(x >= low) & (x <= high)), x, bound));
}

Expr operator<(const Operand& a, const Operand& b) { return comparison(Op::less, a, b, a.where); }
Expr operator<=(const Operand& a, const Operand& b) {
  return comparison(Op::less_equal, a, b, a.where);
}
Expr operator>(const Operand& a, const Operand& b) { return comparison(Op::less, b, a, a.where); }
Expr operator>=(const Operand& a, const Operand& b) {
  return comparison(Op::less_equal, b, a, a.where);
}
Expr operator==(const Operand& a, const Operand& b) { return comparison(Op::equal, a, b, a.where); }
Expr operator!=(const Operand& a, const Operand& b) {
  return comparison(Op::not_equal, a, b, a.where);
}
Expr isnan(const Operand& x) { return comparison(Op::not_equal, x, x, x.where); }

Expr operator~(const Operand& x) { return bitwise(Op::bit_not, {x}, x.where); }
Expr operator&(const Operand& a, const Operand& b) { return bitwise(Op::bit_and, {a, b}, a.where); }
Expr operator|(const Operand& a, const Operand& b) { return bitwise(Op::bit_or, {a, b}, a.where); }
Expr operator^(const Operand& a, const Operand& b) { return bitwise(Op::bit_xor, {a, b}, a.where); }

Expr abs(const Operand& x) {
  if (x.type() == boolean) return x;
  return plain_index(x) ? maximum(x, -x) : apply(Op::abs, x.type(), {x}, x.where);
}

Expr floor(const Operand& x) { return rounding(Op::floor, x); }
Expr ceil(const Operand& x) { return rounding(Op::ceil, x); }
Expr round(const Operand& x) { return rounding(Op::round, x); }
Expr trunc(const Operand& x) { return rounding(Op::trunc, x); }
Expr sqrt(const Operand& x) { return apply(Op::sqrt, float_type({x}), {x}, x.where); }
Expr rsqrt(const Operand& x) { return apply(Op::rsqrt, float_type({x}), {x}, x.where); }
Expr exp(const Operand& x) { return apply(Op::exp, float_type({x}), {x}, x.where); }
Expr exp2(const Operand& x) { return apply(Op::exp2, float_type({x}), {x}, x.where); }
Expr expm1(const Operand& x) { return apply(Op::expm1, float_type({x}), {x}, x.where); }
Expr log(const Operand& x) { return apply(Op::log, float_type({x}), {x}, x.where); }
Expr log2(const Operand& x) { return apply(Op::log2, float_type({x}), {x}, x.where); }
Expr log1p(const Operand& x) { return apply(Op::log1p, float_type({x}), {x}, x.where); }
Expr sin(const Operand& x) { return apply(Op::sin, float_type({x}), {x}, x.where); }
Expr cos(const Operand& x) { return apply(Op::cos, float_type({x}), {x}, x.where); }
Expr tanh(const Operand& x) { return apply(Op::tanh, float_type({x}), {x}, x.where); }
Expr erf(const Operand& x) { return apply(Op::erf, float_type({x}), {x}, x.where); }

Expr relu(const Operand& x) {
  Operand value(maximum(x, 0), x.where);
  if (!ir::is_float(value.type()) || is_literal(value)) return value;
  return differentiate_as(value, select({value <= 0, x.where}, 0, x));
}

Expr sigmoid(const Operand& x) { return true_div({1, x.where}, logistic_divisor(x)); }
Expr silu(const Operand& x) { return true_div(x, logistic_divisor(x)); }

Expr gelu(const Operand& x) {
  const Expr scaled = arithmetic(Op::mul, x, std::numbers::sqrt2 / 2, x.where);
  const Expr gate = arithmetic(Op::add, 1, erf({scaled, x.where}), x.where);
  return arithmetic(Op::mul, arithmetic(Op::mul, 0.5, x, x.where), gate, x.where);
}

}  // namespace tw
