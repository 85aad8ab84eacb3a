// Simplifies floor division and modulo, and recombines their results: `7 * (f / 7) + f % 7` is f.
// The code treats `x / c` and `x % c` as the high and low digits of x in the radix c.
#include <algorithm>
#include <numeric>

#include "dsl/index/analysis.h"
#include "dsl/index/memo.h"
#include "dsl/index/terms.h"

namespace tw::ir {
namespace {

using terms::Division;
using terms::make_atom;
using Kind = Atom::Kind;

/// Returns term / divisor if the division is exact. For a size K that is a multiple of 64, dividing
/// by 64 gives the atom `K / 64`.
std::optional<Term> exact_quotient(const Term& term, std::int64_t divisor) {
  const std::int64_t common = std::gcd(term.coefficient, divisor);
  const std::int64_t missing = divisor / common;
  if (missing != 1 && terms::factor_of(term) % divisor != 0) return std::nullopt;
  Term quotient{term.coefficient / common, term.factors};
  if (missing == 1) return quotient;
  for (Atom& atom : quotient.factors) {
    if (terms::factor_of(atom) % missing != 0) continue;
    atom = atom.kind == Kind::div
               ? make_atom(Kind::div, atom.operands[0], atom.operands[1] * missing)
               : make_atom(Kind::div, index_of(atom), missing);
    return quotient;
  }
  return std::nullopt;
}

Division pull_constant_multiples(const Index& dividend, std::int64_t divisor) {
  std::vector<Term> quotient;
  std::vector<Term> remainder;
  for (const Term& term : dividend.terms()) {
    if (auto exact = exact_quotient(term, divisor)) {
      quotient.push_back(std::move(*exact));
    } else {
      remainder.push_back(term);
    }
  }
  return {Index::sum(std::move(quotient), terms::floor_div(dividend.offset(), divisor)),
          Index::sum(std::move(remainder), terms::floor_mod(dividend.offset(), divisor))};
}

/// Pulls the multiples of a symbolic divisor out of `dividend`, by polynomial long division.
Division pull_symbolic_multiples(const Index& dividend, const Index& divisor) {
  constexpr int kMostRounds = 8;  // Stopping early leaves a larger remainder, which is still right.
  const Term& leading = divisor.terms().front();
  Division division{0, dividend};
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<Term> multiples;
    for (const Term& term : division.remainder.terms()) {
      if (term.coefficient % leading.coefficient != 0) continue;
      if (auto rest = terms::without(term, leading.factors)) {
        multiples.push_back({term.coefficient / leading.coefficient, std::move(rest->factors)});
      }
    }
    if (multiples.empty()) break;
    const Index step = Index::sum(std::move(multiples));
    division = {division.quotient + step, division.remainder - step * divisor};
  }
  return division;
}

std::optional<Index> exact_quotient(const Index& dividend, const Index& divisor) {
  Division division = terms::pull_multiples(dividend, divisor);
  if (division.remainder.constant() != 0) return std::nullopt;
  return std::move(division.quotient);
}

/// Adjusts `division` so that 0 <= remainder < divisor. Returns nothing if that would need a new
/// div or mod atom.
std::optional<Division> settle(const Division& division, const Index& divisor) {
  const auto& [quotient, remainder] = division;
  if (remainder.constant() == 0) return division;
  const Range range = terms::range_of(make_atom(Kind::div, remainder, divisor));
  if (range.min == range.max) return {{quotient + range.min, remainder - divisor * range.min}};
  if (divisor.constant()) return std::nullopt;
  if (proves({-1, remainder})) {
    if (proves({remainder, divisor})) return division;
  } else if (proves({remainder, 0}) && proves({-1, remainder + divisor})) {
    return {{quotient - 1, remainder + divisor}};
  }
  return std::nullopt;
}

Term common_part(const Term& a, const Term& b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  std::ranges::set_intersection(
      a.factors, b.factors, std::back_inserter(common.factors),
      [](const Atom& x, const Atom& y) { return terms::compare(x, y) < 0; });
  return common;
}

/// Returns the greatest common factor of `divisor` with each subset of the dividend's terms.
std::vector<Term> common_parts(const Index& dividend, const Term& divisor) {
  std::vector<Term> parts{divisor};
  for (const Term& term : dividend.terms()) {
    const Term known{divisor.factors.empty() ? terms::factor_of(term) : term.coefficient,
                     term.factors};
    for (std::size_t i = 0, count = parts.size(); i < count; ++i) {
      Term part = common_part(parts[i], known);
      const bool seen = std::ranges::any_of(parts, [&](const Term& other) {
        return other.coefficient == part.coefficient &&
               terms::compare(other.factors, part.factors) == 0;
      });
      if (!seen) parts.push_back(std::move(part));
    }
  }
  parts.erase(parts.begin());
  return parts;
}

/// Returns the radices for split_digits to try: numbers that may divide both the divisor and the
/// high part of the dividend.
std::vector<Index> candidate_radices(const Index& dividend, const Index& divisor) {
  std::vector<Index> radices;
  if (divisor.constant() || (divisor.terms().size() == 1 && divisor.offset() == 0)) {
    const Term whole = divisor.constant() ? Term{divisor.offset(), {}} : divisor.terms()[0];
    for (const Term& part : common_parts(dividend, whole)) radices.push_back(index_of(part));
  } else {
    for (const Symbol& symbol : symbols_of(dividend)) {
      if (symbol.is_axis() && symbol.extent() != divisor) radices.push_back(symbol.extent());
    }
  }
  std::erase_if(radices, [](const Index& radix) { return radix.range().max <= 1; });
  return radices;
}

/// dividend == radix * high + low and divisor == radix * rest, with 0 <= low < radix.
struct Digits {
  Index radix;
  Index high;
  Index low;
  Index rest;
};

std::optional<Digits> split_digits(const Index& dividend, const Index& divisor) {
  for (const Index& radix : candidate_radices(dividend, divisor)) {
    const auto rest = exact_quotient(divisor, radix);
    const auto division =
        rest ? settle(terms::pull_multiples(dividend, radix), radix) : std::nullopt;
    if (!rest || !division) continue;
    if (division->remainder.constant() == 0) {
      // Do not rewrite K / 128 as (K / 64) / 2: that simplifies back to K / 128, and would loop.
      const std::int64_t scale = radix.constant().value_or(1);
      const auto scaled = [&](const Term& term) { return term.coefficient % scale == 0; };
      if (radix.range().min < 0 || !std::ranges::all_of(dividend.terms(), scaled)) continue;
    }
    return Digits{radix, division->quotient, division->remainder, *rest};
  }
  return std::nullopt;
}

const Atom* lone_mod(const Index& index) {
  const bool lone = index.terms().size() == 1 && index.offset() == 0;
  return lone ? terms::bare_atom(index.terms()[0], Kind::mod) : nullptr;
}

/// Divides a dividend from which all multiples of the divisor have been pulled out already.
Index irreducible_quotient(const Index& dividend, const Index& divisor) {
  if (const auto digits = split_digits(dividend, divisor)) return digits->high / digits->rest;
  if (const Atom* mod = lone_mod(dividend)) {  // (x % (a * b)) / a  =>  (x / a) % b
    if (const auto rest = exact_quotient(mod->operands[1], divisor)) {
      return (mod->operands[0] / divisor) % *rest;
    }
  }
  for (const Term& term : dividend.terms()) {  // (y + x / a) / b  =>  (a * y + x) / (a * b)
    const Atom* div = terms::bare_atom(term, Kind::div);
    if (div == nullptr) continue;
    const Index& inner = div->operands[1];
    if (dividend.terms().size() > 1 && terms::factor_of(term) == 1 && inner.constant() &&
        div->operands[0].multiple_of() % inner.offset() == 0) {
      continue;  // An exact quotient of a size, such as K / 64, is treated like a symbol.
    }
    return ((dividend - index_of(term)) * inner + div->operands[0]) / (inner * divisor);
  }
  return index_of(make_atom(Kind::div, dividend, divisor));
}

Index irreducible_remainder(const Index& dividend, const Index& divisor) {
  if (const auto digits = split_digits(dividend, divisor)) {
    return digits->radix * (digits->high % digits->rest) + digits->low;
  }
  const Atom* mod = lone_mod(dividend);
  if (mod != nullptr && exact_quotient(mod->operands[1], divisor))
    return mod->operands[0] % divisor;
  return index_of(make_atom(Kind::mod, dividend, divisor));
}

bool has_terms_of(const Index& sum, const Index& part) {
  return !part.terms().empty() && std::ranges::all_of(part.terms(), [&](const Term& wanted) {
    return std::ranges::any_of(sum.terms(), [&](const Term& term) {
      return term.coefficient == wanted.coefficient &&
             terms::compare(term.factors, wanted.factors) == 0;
    });
  });
}

/// Computes `sum - high - low + whole` in one step. Separate additions would each call `recombine`
/// on their intermediate result.
Index exchange(const Index& sum, const Index& high, const Index& low, const Index& whole) {
  std::vector<Term> result = sum.terms();
  result.insert(result.end(), whole.terms().begin(), whole.terms().end());
  for (const Index* gone : {&high, &low}) {
    for (const Term& term : gone->terms()) result.push_back({-term.coefficient, term.factors});
    result.push_back({-gone->offset(), {}});
  }
  return Index::sum(std::move(result), terms::add(sum.offset(), whole.offset()));
}

/// Merges the term `scale * (x % c)` of `sum` with the next higher digit of x, if `sum` has it:
///   x % c + c * (x / c)  =>  x          x % c + c * ((x / c) % d)  =>  x % (c * d)
std::optional<Index> join_digits(const Index& sum, const Atom& mod, const Index& scale) {
  const Index& number = mod.operands[0];
  const Index& radix = mod.operands[1];
  const Index quotient = number / radix;
  const Index step = scale * radix;
  const auto join = [&](const Index& high, const Index& whole) {
    return exchange(sum, high, scale * index_of(mod), scale * whole);
  };
  if (const Index high = step * quotient; has_terms_of(sum, high)) return join(high, number);
  for (const Term& term : sum.terms()) {
    for (const Atom& upper : term.factors) {
      if (upper.kind != Kind::mod || !has_terms_of(upper.operands[0], quotient)) continue;
      const Index high = step * index_of(upper);
      if (!has_terms_of(sum, high)) continue;
      const Index longer = number + radix * (upper.operands[0] - quotient);
      return join(high, longer % (radix * upper.operands[1]));
    }
  }
  return std::nullopt;
}

std::optional<Index> join_digits(const Index& sum, const Term& term, const Atom& mod) {
  const std::vector<Atom> factors{mod};
  std::vector<Term> scales;
  for (const Term& other : sum.terms()) {
    if (auto scale = terms::without(other, factors)) scales.push_back(std::move(*scale));
  }
  // If every term contains `mod`, then no term is the higher digit to merge it with.
  if (scales.size() == sum.terms().size()) return std::nullopt;
  const bool several = scales.size() > 1;
  if (auto joined = join_digits(sum, mod, Index::sum(std::move(scales)))) return joined;
  const auto own = terms::without(term, factors);
  return several && own ? join_digits(sum, mod, index_of(*own)) : std::nullopt;
}

/// 64 * (K / 64)  =>  K, where K is a multiple of 64.
std::optional<Index> undo_exact_division(const Index& sum, const Term& term, const Atom& div) {
  const std::int64_t divisor = div.operands[1].constant().value_or(0);
  if (divisor <= 0 || term.coefficient % divisor != 0) return std::nullopt;
  if (div.operands[0].multiple_of() % divisor != 0) return std::nullopt;
  const Term rest = terms::without(term, {div}).value_or(term);
  const Index whole = index_of(Term{term.coefficient / divisor, rest.factors}) * div.operands[0];
  std::vector<Term> result = sum.terms();
  result.push_back({-term.coefficient, term.factors});
  result.insert(result.end(), whole.terms().begin(), whole.terms().end());
  return Index::sum(std::move(result), terms::add(sum.offset(), whole.offset()));
}

bool holds_a_digit(const Term& term) {
  return std::ranges::any_of(term.factors, [](const Atom& atom) {
    return atom.kind == Kind::div || atom.kind == Kind::mod;
  });
}

}  // namespace

Division terms::pull_multiples(const Index& dividend, const Index& divisor) {
  const auto constant = divisor.constant();
  if (!constant) return pull_symbolic_multiples(dividend, divisor);
  return *constant > 0 ? pull_constant_multiples(dividend, *constant) : Division{0, dividend};
}

std::optional<Index> terms::recombine(const Index& sum) {
  const auto digits = std::ranges::count_if(sum.terms(), holds_a_digit);
  if (digits == 0) return std::nullopt;
  for (const Term& term : sum.terms()) {
    for (const Atom& atom : term.factors) {
      std::optional<Index> shorter;
      if (atom.kind == Kind::div) shorter = undo_exact_division(sum, term, atom);
      if (atom.kind == Kind::mod && digits > 1) shorter = join_digits(sum, term, atom);
      if (shorter) return shorter;
    }
  }
  return std::nullopt;
}

// Every sum that holds `x % c` asks for `x / c`, and the division makes sums of the atoms inside x.
// Without the memo, the time would be exponential in the depth of the atoms.
Index operator/(const Index& a, const Index& b) {
  if (b.constant() == 1) return a;
  if (b.range().max <= 0) return 0;
  return terms::memoised({a, b}, [&]() -> Index {
    const Division division = terms::pull_multiples(a, b);
    if (const auto settled = settle(division, b)) return settled->quotient;
    return division.quotient + irreducible_quotient(division.remainder, b);
  });
}

Index operator%(const Index& a, const Index& b) {
  if (b.range().max <= 1) return 0;
  return terms::memoised({a, b}, [&]() -> Index {
    const Division division = terms::pull_multiples(a, b);
    if (const auto settled = settle(division, b)) return settled->remainder;
    return irreducible_remainder(division.remainder, b);
  });
}

Index ceil_div(const Index& a, const Index& b) { return (a + b - 1) / b; }

}  // namespace tw::ir
