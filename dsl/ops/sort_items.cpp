#include "dsl/ops/sort_items.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "dsl/bits.h"
#include "dsl/maths.h"

namespace tw::ops {
namespace {

/// The bits that tell `count` things apart, and at least 1.
int bits_to_number(std::int64_t count) {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count, 2) - 1)));
}

std::int64_t low_bits(int count) {
  return static_cast<std::int64_t>((std::uint64_t{1} << count) - 1);
}

/// A signed integer that orders floats: the magnitude's bits, negated for a negative number. Both
/// zeros give 0, and every NaN gives one value above that of infinity.
Expr ordered_bits(const Expr& number) {
  const Type type = number.type() == tf32 ? f32 : number.type();
  const int width = 8 * ir::bytes_of(type);
  const Type word = width == 64 ? i64 : i32;
  const Expr bits = cast(word, bit_cast(width == 8    ? i8
                                        : width == 16 ? i16
                                                      : word,
                                        cast(type, number)));
  // In f8e4m3, every magnitude but the largest is a number.
  const int fraction = type == f8e4m3 ? 1 : ir::fraction_bits(type);
  const Expr all = cast(word, low_bits(width - 1));
  const Expr infinity = cast(word, low_bits(width - 1) - low_bits(fraction));
  const Expr magnitude = bits & all;
  return select(magnitude > infinity, all, select(bits < 0, -magnitude, magnitude));
}

}  // namespace

Expr precedes(const Item& a, const Item& b) {
  if (a.size() == 1) return a[0] < b[0];
  return (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]));
}

Item first_of(const Item& a, const Item& b) {
  return a.size() == 1 ? Item{minimum(a[0], b[0])} : either(precedes(a, b), a, b);
}

Item last_of(const Item& a, const Item& b) {
  if (a.size() > 1) return either(precedes(a, b), b, a);
  // A GPU would compare two i64s again for their maximum, which takes twice as long as this.
  return {a[0].type() == i64 ? a[0] ^ b[0] ^ minimum(a[0], b[0]) : maximum(a[0], b[0])};
}

Item either(const Expr& condition, const Item& if_true, const Item& if_false) {
  Item chosen;
  for (std::size_t n = 0; n < if_true.size(); ++n)
    chosen.push_back(select(condition, if_true[n], if_false[n]));
  return chosen;
}

ItemFormat::ItemFormat(Type type, std::int64_t longest, std::optional<std::int64_t> bound,
                       bool descending)
    : type_(type),
      descending_(descending),
      key_bits_(type == boolean ? 1 : 8 * ir::bytes_of(type)),
      position_bits_(bits_to_number(longest)) {
  if (bound) key_bits_ = std::min(key_bits_, bits_to_number(*bound));
  const bool is_unsigned = bound || type == boolean || ir::is_unsigned(type);
  bias_ = is_unsigned && key_bits_ < 64 ? std::int64_t{1} << (key_bits_ - 1) : 0;
  word_ = key_bits_ + position_bits_ <= 32 ? i32 : i64;
  // A GPU holds an i64 in two registers, so halves cost nothing to pack and unpack.
  if (word_ == i64 && key_bits_ <= 32) position_bits_ = 32;
}

Expr ItemFormat::key_of(const Expr& element) const {
  const Expr key = ir::is_float(type_) ? ordered_bits(element)
                   : bias_ != 0        ? cast(word_, element) - cast(word_, bias_)
                                       : element;
  return cast(word_, descending_ ? ~key : key);
}

Item ItemFormat::item(const Expr& element, const Expr& position) const {
  if (is_pair()) return {key_of(element), cast(i32, position)};
  return {(key_of(element) << position_bits_) | cast(word_, position)};
}

Item ItemFormat::padding() const {
  Item last = {cast(word_, low_bits(8 * ir::bytes_of(word_) - 1))};
  if (is_pair()) last.push_back(cast(i32, low_bits(31)));
  return last;
}

Expr ItemFormat::position_of(const Item& item) const {
  if (is_pair()) return item[1];
  return cast(i32, item[0] & cast(word_, low_bits(std::min(position_bits_, 31))));
}

Expr ItemFormat::element_of(const Item& item) const {
  const Expr held = is_pair() ? item[0] : item[0] >> position_bits_;
  const Expr key = descending_ ? ~held : held;
  return cast(type_, bias_ != 0 ? key + cast(word_, bias_) : key);
}

}  // namespace tw::ops
