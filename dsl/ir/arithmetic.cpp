#include "dsl/ir/arithmetic.h"

#include <bit>
#include <cmath>

#include "dsl/ir/number.h"

namespace tw::ir {
namespace {

double floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Python's floor division. floor(a / b) would be wrong where the quotient rounds up to a whole
// number: 1 / 0.1 rounds to 10, but 1 // 0.1 is 9.
double floor_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

double on_reals(Op op, double a, double b) {
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::trunc: return std::trunc(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::exp2: return std::exp2(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log2: return std::log2(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::floor_div: return floor_quotient(a, b);
    case Op::mod: return floor_remainder(a, b);
    case Op::trunc_div: return std::trunc(a / b);
    case Op::fmod: return std::fmod(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::min: return a < b || std::isnan(a) ? a : b;
    case Op::max: return a > b || std::isnan(a) ? a : b;
    default: throw InternalError(std::string(name_of(op)) + " takes no floats");
  }
}

std::int64_t divide(Op op, std::int64_t a, std::int64_t b) {
  const bool quotient = op == Op::floor_div || op == Op::trunc_div;
  if (b == 0) return 0;
  // The lowest i64 divided by -1 would trap.
  if (b == -1) return quotient ? static_cast<std::int64_t>(-static_cast<std::uint64_t>(a)) : 0;
  const bool step_down = (op == Op::floor_div || op == Op::mod) && a % b != 0 && (a < 0) != (b < 0);
  return quotient ? a / b - (step_down ? 1 : 0) : a % b + (step_down ? b : 0);
}

std::int64_t on_bits(Op op, Type type, std::int64_t a, std::int64_t b) {
  const int width = 8 * bytes_of(type);
  const bool shifts_all_out = b < 0 || b >= width;
  const auto x = static_cast<std::uint64_t>(a);
  switch (op) {
    case Op::shift_left: return shifts_all_out ? 0 : static_cast<std::int64_t>(x << b);
    case Op::shift_right: return a >> (shifts_all_out ? 63 : b);
    case Op::mul_high: return static_cast<std::int64_t>(static_cast<__int128>(a) * b >> width);
    default: return std::popcount(x << (64 - width));
  }
}

std::int64_t on_integers(Op op, Type type, std::int64_t a, std::int64_t b) {
  // The operands are made unsigned, so that overflow wraps instead of being undefined.
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::neg: return static_cast<std::int64_t>(-x);
    case Op::abs: return static_cast<std::int64_t>(a < 0 ? -x : x);
    case Op::bit_not: return type == Type::boolean ? 1 - a : ~a;
    case Op::add: return static_cast<std::int64_t>(x + y);
    case Op::sub: return static_cast<std::int64_t>(x - y);
    case Op::mul: return static_cast<std::int64_t>(x * y);
    case Op::floor_div:
    case Op::mod:
    case Op::trunc_div:
    case Op::fmod: return divide(op, a, b);
    case Op::min: return a < b ? a : b;
    case Op::max: return a > b ? a : b;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left:
    case Op::shift_right:
    case Op::mul_high:
    case Op::popcount: return on_bits(op, type, a, b);
    default: throw InternalError(std::string(name_of(op)) + " takes no integers");
  }
}

template <class Number>
std::int64_t compare(Op op, Number a, Number b) {
  const bool holds = op == Op::less         ? a < b
                     : op == Op::less_equal ? a <= b
                                            : (a == b) == (op == Op::equal);
  return holds ? 1 : 0;
}

// The number of bits that f64 has in its fraction and the float `type` lacks.
int missing_bits(Type type) { return 52 - fraction_bits(type); }

constexpr std::uint64_t kFraction = (std::uint64_t{1} << 52) - 1;

// The processor's conversions would change the fraction of a NaN, so these two move it themselves.
std::uint64_t bits_from(Type type, double value) {
  std::uint64_t bits = 0;
  store_real(type, &bits, value);
  const std::uint64_t payload =
      (std::bit_cast<std::uint64_t>(value) & kFraction) >> missing_bits(type);
  if (!std::isnan(value) || payload == 0 || type == Type::f8e4m3) return bits;
  return (bits & ~(kFraction >> missing_bits(type))) | payload;
}

double real_from(Type type, std::uint64_t bits) {
  const double value = load_real(type, &bits);
  if (!std::isnan(value)) return value;
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) & ~kFraction) |
                               (bits << missing_bits(type) & kFraction));
}

}  // namespace

Constant apply_op(Op op, Type type, const Constant& a, const Constant& b) {
  if (kind_of(op) == OpKind::comparison) {
    return {.integer =
                is_float(type) ? compare(op, a.real, b.real) : compare(op, a.integer, b.integer)};
  }
  if (is_float(type)) return {.real = on_reals(op, a.real, b.real)};
  return {.integer = wrap_to(type, on_integers(op, type, a.integer, b.integer))};
}

Constant apply_cast(Type to, Type from, const Constant& value) {
  if (!is_float(to)) {
    return {.integer = is_float(from) ? truncate_to(to, value.real) : wrap_to(to, value.integer)};
  }
  if (!is_float(from)) return {.real = round_to(to, static_cast<double>(value.integer))};
  // A widening cast does not round, so it keeps any extra digits that an earlier `narrow` left.
  return to == arithmetic_type(from) ? value : Constant{.real = round_to(to, value.real)};
}

Constant apply_bit_cast(Type to, Type from, const Constant& value) {
  const std::uint64_t bits =
      is_float(from) ? bits_from(from, value.real) : static_cast<std::uint64_t>(value.integer);
  if (is_float(to)) return {.real = real_from(to, bits)};
  return {.integer = wrap_to(to, static_cast<std::int64_t>(bits))};
}

}  // namespace tw::ir
