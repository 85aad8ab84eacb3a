#include "dsl/index/terms.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "dsl/ir/expr.h"

namespace tw::ir::terms {
namespace {

constexpr Range kEverything{-kUnbounded, kUnbounded};

bool is_unbounded(std::int64_t bound) { return bound <= -kUnbounded || bound >= kUnbounded; }

std::int64_t saturate(std::int64_t value) { return std::clamp(value, -kUnbounded, kUnbounded); }

/// Adds two bounds. `infinity` is the result on overflow: -kUnbounded for lower bounds, and
/// kUnbounded for upper bounds.
std::int64_t add_bounds(std::int64_t a, std::int64_t b, std::int64_t infinity) {
  std::int64_t sum = 0;
  if (a == infinity || b == infinity || __builtin_add_overflow(a, b, &sum)) return infinity;
  return saturate(sum);
}

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return saturate(product);
  return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
}

Range multiply_ranges(Range a, Range b) {
  const auto [least, greatest] =
      std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                   multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  return {least, greatest};
}

Range quotient_range(Range dividend, Range divisor) {
  const std::int64_t small = std::max<std::int64_t>(divisor.min, 1);
  const std::int64_t large = std::max(divisor.max, small);
  const auto bound = [&](std::int64_t value, bool by_small) {
    if (by_small) return is_unbounded(value) ? value : floor_div(value, small);
    return floor_div(value < 0 || !is_unbounded(large) ? value : 0, large);
  };
  return {bound(dividend.min, dividend.min < 0), bound(dividend.max, dividend.max >= 0)};
}

Range remainder_range(const Index& dividend, const Index& divisor) {
  std::int64_t greatest = divisor.range().max;
  if (!is_unbounded(greatest)) greatest -= std::gcd(dividend.multiple_of(), divisor.multiple_of());
  if (dividend.range().min >= 0) greatest = std::min(greatest, dividend.range().max);
  return {0, std::max<std::int64_t>(greatest, 0)};
}

Range symbol_range(const Symbol& symbol) {
  Range range = symbol.range();
  if (!is_unbounded(range.min)) range.min += floor_mod(-range.min, symbol.multiple_of());
  if (!is_unbounded(range.max)) range.max -= floor_mod(range.max, symbol.multiple_of());
  return range.min <= range.max ? range : symbol.range();
}

template <class Integer>
constexpr Range kRangeOf{std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max()};

Range type_range(Type type) {
  switch (type) {
    case Type::boolean: return {0, 1};
    case Type::u8: return kRangeOf<std::uint8_t>;
    case Type::i8: return {-128, 127};
    case Type::u16: return kRangeOf<std::uint16_t>;
    case Type::i16: return kRangeOf<std::int16_t>;
    case Type::u32: return kRangeOf<std::uint32_t>;
    case Type::i32: return kRangeOf<std::int32_t>;
    default: return kEverything;
  }
}

std::strong_ordering compare_symbols(const Symbol& a, const Symbol& b) {
  if (&a.name() == &b.name()) return std::strong_ordering::equal;
  if (const auto order = b.is_axis() <=> a.is_axis(); order != 0) return order;
  if (const auto order = a.name() <=> b.name(); order != 0) return order;
  if (a.is_axis()) return compare(a.extent(), b.extent());
  if (const auto order = a.range().min <=> b.range().min; order != 0) return order;
  if (const auto order = a.range().max <=> b.range().max; order != 0) return order;
  return a.multiple_of() <=> b.multiple_of();
}

std::strong_ordering compare_values(const Expr& a, const Expr& b) {
  if (a->hash != b->hash) return a->hash <=> b->hash;
  return same(a, b) ? std::strong_ordering::equal : std::compare_three_way()(a.get(), b.get());
}

}  // namespace

std::int64_t add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Overflow();
  return sum;
}

std::int64_t multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Overflow();
  return product;
}

std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t floor_mod(std::int64_t a, std::int64_t b) { return a % b + (a % b < 0 ? b : 0); }

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.symbol && b.symbol) return compare_symbols(*a.symbol, *b.symbol);
  if (a.kind == Atom::Kind::opaque) return compare_values(a.value, b.value);
  const auto order = compare(a.operands[0], b.operands[0]);
  return order != 0 ? order : compare(a.operands[1], b.operands[1]);
}

std::strong_ordering compare(const std::vector<Atom>& a, const std::vector<Atom>& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (const auto order = compare(a[i], b[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare(const Index& a, const Index& b) {
  const std::vector<Term>& left = a.terms();
  const std::vector<Term>& right = b.terms();
  if (&left == &right) return std::strong_ordering::equal;
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (const auto order = compare(left[i].factors, right[i].factors); order != 0) return order;
    if (const auto order = left[i].coefficient <=> right[i].coefficient; order != 0) return order;
  }
  return a.offset() <=> b.offset();
}

Range range_of(const Atom& atom) {
  if (atom.symbol) return symbol_range(*atom.symbol);
  if (atom.kind == Atom::Kind::opaque) return type_range(atom.value->type);
  const Range a = atom.operands[0].range();
  const Range b = atom.operands[1].range();
  switch (atom.kind) {
    case Atom::Kind::div: return quotient_range(a, b);
    case Atom::Kind::mod: return remainder_range(atom.operands[0], atom.operands[1]);
    case Atom::Kind::min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    default: return {std::max(a.min, b.min), std::max(a.max, b.max)};
  }
}

Range range_of(const std::vector<Term>& terms, std::int64_t offset) {
  Range sum{saturate(offset), saturate(offset)};
  for (const Term& term : terms) {
    Range product{saturate(term.coefficient), saturate(term.coefficient)};
    for (const Atom& atom : term.factors) product = multiply_ranges(product, range_of(atom));
    sum = {add_bounds(sum.min, product.min, -kUnbounded),
           add_bounds(sum.max, product.max, kUnbounded)};
  }
  return sum;
}

std::int64_t factor_of(const Atom& atom) {
  if (atom.symbol) return atom.symbol->multiple_of();
  if (atom.kind == Atom::Kind::opaque) return 1;
  const std::int64_t first = atom.operands[0].multiple_of();
  if (atom.kind != Atom::Kind::div) return std::gcd(first, atom.operands[1].multiple_of());
  const std::int64_t divisor = atom.operands[1].constant().value_or(0);
  return divisor > 0 && first > 0 && first % divisor == 0 ? first / divisor : 1;
}

std::int64_t factor_of(const Term& term) {
  std::int64_t factor = std::abs(term.coefficient);
  for (const Atom& atom : term.factors) {
    std::int64_t product = 0;
    if (!__builtin_mul_overflow(factor, factor_of(atom), &product)) factor = product;
  }
  return factor;
}

Atom make_atom(Atom::Kind kind, const Index& a, const Index& b) {
  return {.kind = kind, .operands = {a, b}};
}

const Atom* bare_atom(const Term& term, Atom::Kind kind) {
  const bool bare = term.coefficient == 1 && term.factors.size() == 1;
  return bare && term.factors[0].kind == kind ? term.factors.data() : nullptr;
}

std::optional<Term> without(const Term& term, const std::vector<Atom>& factors) {
  Term rest{term.coefficient, {}};
  std::size_t found = 0;  // Both lists are sorted.
  for (const Atom& atom : term.factors) {
    if (found < factors.size() && compare(atom, factors[found]) == 0) {
      ++found;
    } else {
      rest.factors.push_back(atom);
    }
  }
  if (found < factors.size()) return std::nullopt;
  return rest;
}

Factored factor_out(const Index& index, const Atom& atom) {
  const std::vector<Atom> factors{atom};
  std::vector<Term> cofactor;
  std::vector<Term> rest;
  for (const Term& term : index.terms()) {
    if (auto reduced = without(term, factors)) {
      cofactor.push_back(std::move(*reduced));
    } else {
      rest.push_back(term);
    }
  }
  return {Index::sum(std::move(cofactor)), Index::sum(std::move(rest), index.offset())};
}

}  // namespace tw::ir::terms
