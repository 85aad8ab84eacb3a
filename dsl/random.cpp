#include "dsl/random.h"

#include <fmt/core.h>

#include <cstdint>
#include <numbers>

#include "dsl/bits.h"
#include "dsl/error.h"
#include "dsl/maths.h"

namespace tw {
namespace {

using Words = std::array<Expr, 4>;

constexpr int kQuarterTurn = 1 << 30;
constexpr int kPhiloxRounds = 10;
constexpr std::array<std::uint32_t, 2> kPhiloxMultipliers = {0xd2511f53, 0xcd9e8d57};
constexpr std::array<std::uint32_t, 2> kPhiloxKeySteps = {0x9e3779b9, 0xbb67ae85};

void check_integer(std::string_view what, const Expr& x, const Caller& where) {
  if (!ir::is_float(x.type()) && x.type() != boolean) return;
  throw AlgorithmError(fmt::format("{} must be an integer, but {} is {}.", what, x.to_string(),
                                   ir::name_of(x.type())),
                       where);
}

void check_stream(const Operand& seed, const Operand& offset, const Operand& position) {
  check_integer("a random seed", seed, seed.where);
  check_integer("a random offset", offset, offset.where);
  check_integer("a random position", position, position.where);
}

void check_variate(Type type, const Caller& where) {
  if (ir::is_float(type)) return;
  throw AlgorithmError(fmt::format("a random variate must have a float type, not {}. For integers, "
                                   "use random_bits.",
                                   ir::name_of(type)),
                       where);
}

Expr upper_word(const Expr& x) { return cast(i64, x) >> 32; }

// The four words of call number `group` in a stream.
Words words_at(const Expr& seed, const Expr& offset, const Expr& group) {
  return philox({group, upper_word(group), offset, upper_word(offset)}, {seed, upper_word(seed)});
}

// A multiple of 2^-53 in [0, 1).
Expr double_from(const Expr& lower, const Expr& upper) {
  return cast(f64, cast(i64, upper) << 21 | cast(i64, lower >> 11)) * 0x1p-53;
}

// The radius of the Box-Muller transform, for a `fraction` in (0, 1]. The absolute values tell the
// compiler that neither the logarithm nor the root needs an exact operand.
Expr radius_for(const Expr& fraction) { return sqrt(2 * abs(log(abs(fraction)))); }

// The cosine of an angle of `word` / 2^32 turns, within 2e-7. Integers reduce the angle exactly,
// which is much cheaper than in `cos`, and the rest is Taylor's series for the sine.
Expr cosine_of(const Expr& word) {
  const Expr x = cast(f32, kQuarterTurn - abs(cast(i32, word))) * (std::numbers::pi * 0x1p-31);
  const Expr square = x * x;
  double coefficient = -1.0 / 39916800;  // -1 / 11!
  Expr sum = coefficient;
  for (int power = 11; power > 1; power -= 2) {
    coefficient *= -power * (power - 1);
    sum = sum * square + coefficient;
  }
  return x * sum;
}

}  // namespace

Words philox(const Words& counter, const std::array<Expr, 2>& key, const Caller& where) {
  const auto word = [&](const Expr& x) {
    check_integer("a word of Philox", x, where);
    return cast(u32, {x, where});
  };
  Words c = {word(counter[0]), word(counter[1]), word(counter[2]), word(counter[3])};
  const std::array<Expr, 2> first_key = {word(key[0]), word(key[1])};
  const auto [m0, m1] = kPhiloxMultipliers;
  for (std::uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const auto k = [&](int n) { return first_key.at(n) + round * kPhiloxKeySteps.at(n); };
    c = {mul_high(c[2], m1) ^ c[1] ^ k(0), c[2] * m1, mul_high(c[0], m0) ^ c[3] ^ k(1), c[0] * m0};
  }
  return c;
}

Expr random_bits(const Operand& seed, const Operand& offset, const Operand& position) {
  check_stream(seed, offset, position);
  const Words words = words_at(seed, offset, position / 4);
  const Expr is_even = position % 2 == 0;
  return select(position % 4 < 2, select(is_even, words[0], words[1]),
                select(is_even, words[2], words[3]));
}

Expr random_uniform(Type type, const Operand& seed, const Operand& offset,
                    const Operand& position) {
  check_variate(type, seed.where);
  check_stream(seed, offset, position);
  if (type == f64) {
    const Words words = words_at(seed, offset, position / 2);
    const Expr is_even = position % 2 == 0;
    return double_from(select(is_even, words[0], words[2]), select(is_even, words[1], words[3]));
  }
  Expr single = cast(f32, random_bits(seed, offset, position) >> 8) * 0x1p-24;
  if (type == f32) return single;
  // Rounding alone could give 1.
  return cast(type, minimum(single, 1 - 0.5 / (1 << ir::fraction_bits(type))));
}

Expr random_normal(Type type, const Operand& seed, const Operand& offset, const Operand& position) {
  check_variate(type, seed.where);
  check_stream(seed, offset, position);
  // Two neighbours share a radius and an angle. The odd one turns back by a quarter, to the sine.
  const Expr is_even = position % 2 == 0;
  if (type == f64) {
    const Words words = words_at(seed, offset, position / 2);
    const Expr turns = double_from(words[2], words[3]);
    return radius_for(1 - double_from(words[0], words[1])) *
           cos(select(is_even, turns, turns - 0.25) * (2 * std::numbers::pi));
  }
  const Words words = words_at(seed, offset, position / 4);
  const Expr is_first_pair = position % 4 < 2;
  const Expr radius = select(is_first_pair, words[0], words[2]);
  const Expr angle = select(is_first_pair, words[1], words[3]);
  return narrow(type, radius_for(cast(f32, radius | 1) * 0x1p-32) *
                          cosine_of(select(is_even, angle, angle - kQuarterTurn)));
}

}  // namespace tw
