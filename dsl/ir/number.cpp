#include "dsl/ir/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tw::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestE4m3 = 448;

// Rounds straight from the double: going through f32 would round twice.
double round_to_format(double value, int fraction, int bias, int max_exponent) {
  if (!std::isfinite(value) || value == 0) return value;
  const int last_place = std::max(std::ilogb(value), 1 - bias) - fraction;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return std::ilogb(rounded) > max_exponent ? std::copysign(kInfinity, value) : rounded;
}

double decode_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? kInfinity : std::numeric_limits<double>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -size : size;
}

// Returns the f16 bits of `value`, which must have been rounded to f16 already.
int encode_half(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const int exponent = std::max(std::ilogb(value), -14);
  const int significand = static_cast<int>(std::ldexp(std::abs(value), 10 - exponent));
  return sign | (((exponent + 14) << 10) + significand);
}

double decode_e4m3(std::uint8_t bits) {
  // In the place of an f16's bits, the exponent has a bias that is too large by 8.
  const double size = (bits & 0x7f) == 0x7f ? std::numeric_limits<double>::quiet_NaN()
                                            : 256 * decode_half((bits & 0x7f) << 7);
  return (bits & 0x80) != 0 ? -size : size;
}

// Returns the bits of `value`, which must have been rounded to the 8-bit float `type` already.
std::uint8_t encode_float8(Type type, double value) {
  const int sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7f;
  return sign | (type == Type::f8e5m2 ? encode_half(std::abs(value)) >> 8
                                      : encode_half(std::abs(value) / 256) >> 7);
}

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

}  // namespace

double round_to(Type type, double value) {
  switch (type) {
    case Type::f8e4m3:
      return std::clamp(round_to_format(static_cast<float>(value), 3, 7, 8), -kLargestE4m3,
                        kLargestE4m3);
    case Type::f8e5m2: return round_to_format(static_cast<float>(value), 2, 15, 15);
    case Type::f16: return round_to_format(value, 10, 15, 15);
    case Type::bf16: return round_to_format(value, 7, 127, 127);
    case Type::tf32: return round_to_format(value, 10, 127, 127);
    case Type::f32: return static_cast<float>(value);
    default: return value;
  }
}

std::int64_t wrap_to(Type type, std::int64_t value) {
  switch (type) {
    case Type::boolean: return value != 0 ? 1 : 0;
    case Type::u8: return static_cast<std::uint8_t>(value);
    case Type::i8: return static_cast<std::int8_t>(value);
    case Type::u16: return static_cast<std::uint16_t>(value);
    case Type::i16: return static_cast<std::int16_t>(value);
    case Type::u32: return static_cast<std::uint32_t>(value);
    case Type::i32: return static_cast<std::int32_t>(value);
    default: return value;
  }
}

std::int64_t truncate_to(Type type, double value) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  return std::abs(value) < 0x1p63 ? wrap_to(type, static_cast<std::int64_t>(value))
                                  : lowest_integer(type);
}

std::int64_t highest_integer(Type type) {
  if (type == Type::boolean) return 1;
  if (is_unsigned(type)) return (std::int64_t{1} << (8 * bytes_of(type))) - 1;
  return std::numeric_limits<std::int64_t>::max() >> (64 - 8 * bytes_of(type));
}

std::int64_t lowest_integer(Type type) {
  return type == Type::boolean || is_unsigned(type) ? 0 : -highest_integer(type) - 1;
}

double load_real(Type type, const void* address) {
  switch (type) {
    case Type::f8e4m3: return decode_e4m3(load<std::uint8_t>(address));
    case Type::f8e5m2: return decode_half(load<std::uint8_t>(address) << 8);
    case Type::f16: return decode_half(load<std::uint16_t>(address));
    case Type::bf16: return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16);
    case Type::tf32:
    case Type::f32: return load<float>(address);
    case Type::f64: return load<double>(address);
    default: return static_cast<double>(load_integer(type, address));
  }
}

std::int64_t load_integer(Type type, const void* address) {
  switch (type) {
    case Type::boolean:
    case Type::u8:
    case Type::i8: return wrap_to(type, load<std::uint8_t>(address));
    case Type::u16: return load<std::uint16_t>(address);
    case Type::i16: return load<std::int16_t>(address);
    case Type::u32: return load<std::uint32_t>(address);
    case Type::i32: return load<std::int32_t>(address);
    case Type::i64: return load<std::int64_t>(address);
    default: return truncate_to(Type::i64, load_real(type, address));
  }
}

void store_real(Type type, void* address, double value) {
  switch (type) {
    case Type::f8e4m3:
    case Type::f8e5m2: return store(address, encode_float8(type, round_to(type, value)));
    case Type::f16:
      return store(address, static_cast<std::uint16_t>(encode_half(round_to(type, value))));
    case Type::bf16: {
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(round_to(type, value)));
      return store(address, static_cast<std::uint16_t>(bits >> 16));
    }
    case Type::tf32:
    case Type::f32: return store(address, static_cast<float>(value));
    case Type::f64: return store(address, value);
    default: return store_integer(type, address, truncate_to(type, value));
  }
}

void store_integer(Type type, void* address, std::int64_t value) {
  switch (type) {
    case Type::boolean:
    case Type::u8:
    case Type::i8: return store(address, static_cast<std::uint8_t>(wrap_to(type, value)));
    case Type::u16:
    case Type::i16: return store(address, static_cast<std::int16_t>(value));
    case Type::u32:
    case Type::i32: return store(address, static_cast<std::int32_t>(value));
    case Type::i64: return store(address, value);
    default: return store_real(type, address, static_cast<double>(value));
  }
}

}  // namespace tw::ir
