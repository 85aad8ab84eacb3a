// Proves that an index is never negative by replacing its atoms, one at a time, with the bound that
// makes the index least. To show f / C < R for an axis f of extent R * C:
//   R - 1 - f / C  >= 0    follows from   C * R - 1 - f >= 0,  since C * (f / C) <= f,
//   C * R - 1 - f  >= 0    follows from   0 >= 0,              since f <= R * C - 1.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "dsl/index/analysis.h"
#include "dsl/index/memo.h"
#include "dsl/index/terms.h"

namespace tw::ir {
namespace {

using Kind = Atom::Kind;

std::int64_t factor_of_terms(const Index& index) {
  std::int64_t factor = 0;
  for (const Term& term : index.terms()) factor = std::gcd(factor, terms::factor_of(term));
  return std::max<std::int64_t>(factor, 1);
}

// For integers, `8 * x - 3 >= 0` is equivalent to both `8 * x - 8 >= 0` and `8 * x - 1 >= 0`.
// `tightest` returns `8 * x - 8`, the most useful form of a fact. `loosest` returns `8 * x - 1`,
// the easiest form of a goal.
Index tightest(const Index& fact) {
  return fact - terms::floor_mod(fact.offset(), factor_of_terms(fact));
}
Index loosest(const Index& goal) {
  const std::int64_t factor = factor_of_terms(goal);
  return goal + (factor - 1 - terms::floor_mod(goal.offset(), factor));
}

/// The order in which atoms are eliminated, highest first: whether the atom uses an axis or data,
/// and then how deeply it nests. An atom's bounds rank lower than the atom itself.
using Rank = std::pair<bool, int>;

Rank rank_of(const Atom& atom) {
  if (atom.operands.empty()) return {!atom.symbol || atom.symbol->is_axis(), 0};
  Rank rank{false, 0};
  for (const Index& operand : atom.operands) {
    for (const Term& term : operand.terms()) {
      for (const Atom& factor : term.factors) {
        const Rank inner = rank_of(factor);
        rank = {rank.first || inner.first, std::max(rank.second, inner.second + 1)};
      }
    }
  }
  return rank;
}

const Atom* highest_atom(const Index& index) {
  const Atom* highest = nullptr;
  Rank best{false, -1};
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      if (const Rank rank = rank_of(atom); rank > best)
        std::tie(highest, best) = std::pair(&atom, rank);
    }
  }
  return highest;
}

/// Returns a lower or an upper bound on `divisor * (dividend / divisor)`.
Index rounded_dividend(const Atom& div, bool lower) {
  const Index& dividend = div.operands[0];
  const Index& divisor = div.operands[1];
  if (!lower) return dividend;
  return dividend - divisor + std::gcd(dividend.multiple_of(), divisor.multiple_of());
}

class Prover {
 public:
  /// Records that `fact >= 0`.
  void assume(const Index& fact) {
    if (fact.range().min >= 0) return;
    const Index tight = tightest(fact);
    if (std::ranges::find(facts_, tight) != facts_.end()) return;
    facts_.push_back(tight);
    spent_.push_back(false);
    // A fact about a quotient also bounds the dividend: `x / 4 <= 2` gives `x <= 11`.
    const Atom* atom = highest_atom(tight);
    if (atom == nullptr || atom->kind != Kind::div) return;
    const auto [scale, rest] = terms::factor_out(tight, *atom);
    if (!scale.constant()) return;
    assume(scale * rounded_dividend(*atom, scale.offset() < 0) + rest * atom->operands[1]);
  }

  bool is_nonnegative(const Index& index) {
    if (index.range().min >= 0) return true;
    if (index.range().max < 0 || --steps_left_ < 0) return false;
    const Index goal = loosest(index);
    if (goal.range().min >= 0) return true;
    const Atom* atom = highest_atom(goal);
    if (atom == nullptr) return false;
    const terms::Factored parts = terms::factor_out(goal, *atom);
    const Index& scale = parts.cofactor;
    const bool lower = scale.range().min >= 0 || (scale.range().max > 0 && is_nonnegative(scale));
    if (!lower && !is_nonnegative(-scale)) return false;
    return by_fact(goal, *atom, scale, lower) || by_definition(*atom, parts, lower) ||
           by_range(*atom, parts, lower);
  }

 private:
  bool holds_at(const terms::Factored& goal, const Index& bound) {
    return is_nonnegative(goal.cofactor * bound + goal.rest);
  }

  /// Tries to prove `goal` by subtracting the multiple of a known fact that cancels `atom`.
  bool by_fact(const Index& goal, const Atom& atom, const Index& scale, bool lower) {
    for (std::size_t i = 0; i < facts_.size(); ++i) {
      if (spent_[i]) continue;
      const Index weight = terms::factor_out(facts_[i], atom).cofactor;
      if (lower ? weight.range().min <= 0 : weight.range().max >= 0) continue;
      const Index positive = lower ? weight : -weight;
      spent_[i] = true;
      const bool proved =
          is_nonnegative(positive * (goal + 1) - 1 - (lower ? scale : -scale) * facts_[i]);
      spent_[i] = false;
      if (proved) return true;
    }
    return false;
  }

  bool by_definition(const Atom& atom, const terms::Factored& goal, bool lower) {
    if (atom.symbol) {
      const Symbol& symbol = *atom.symbol;
      if (lower || !symbol.is_axis() || symbol.extent().constant()) return false;
      return holds_at(goal, symbol.extent() - 1);
    }
    if (atom.kind == Kind::opaque) return false;
    const Index& a = atom.operands[0];
    const Index& b = atom.operands[1];
    if (atom.kind == Kind::div) return by_quotient(atom, goal, lower);
    if (atom.kind == Kind::mod) {
      const bool by_divisor = !lower && !b.constant() && holds_at(goal, b - 1);
      return by_divisor || (!lower && a.range().min >= 0 && holds_at(goal, a)) ||
             holds_at(goal, a - b * (a / b));
    }
    if (lower == (atom.kind == Kind::min)) return holds_at(goal, a) && holds_at(goal, b);
    return holds_at(goal, a) || holds_at(goal, b);
  }

  bool by_quotient(const Atom& div, const terms::Factored& goal, bool lower) {
    const Index& divisor = div.operands[1];
    const Index bound = rounded_dividend(div, lower);
    const auto [times, left_over] = terms::pull_multiples(goal.cofactor, divisor);
    if (left_over.constant() == 0) return is_nonnegative(times * bound + goal.rest);
    return is_nonnegative(goal.cofactor * bound + divisor * (goal.rest + 1) - 1);
  }

  bool by_range(const Atom& atom, const terms::Factored& goal, bool lower) {
    const Range range = terms::range_of(atom);
    const std::int64_t bound = lower ? range.min : range.max;
    return std::abs(bound) < kUnbounded && holds_at(goal, bound);
  }

  std::vector<Index> facts_;
  /// Marks the facts in use, since a chain of steps may use each only once.
  std::vector<bool> spent_;
  int steps_left_ = 200;
};

bool search_for_proof(const Less& condition, const Conditions& given) {
  try {
    const Index goal = condition.right - condition.left - 1;
    if (goal.range().min >= 0) return true;
    if (goal.range().max < 0) return false;
    Prover prover;
    for (const Less& fact : given) prover.assume(fact.right - fact.left - 1);
    for (const Symbol& symbol : symbols_of(goal)) {
      if (symbol.is_axis()) prover.assume(symbol.extent() - 1);  // An axis in use is not empty.
    }
    return prover.is_nonnegative(goal);
  } catch (const terms::Overflow&) {
    return false;
  }
}

}  // namespace

bool proves(const Less& condition, const Conditions& given) {
  if (condition.left.range().max < condition.right.range().min) return true;
  return terms::memoised(terms::key_of({condition.left, condition.right}, given),
                         [&] { return search_for_proof(condition, given); });
}

std::optional<std::int64_t> proved_maximum(const Index& index, const Conditions& given) {
  constexpr std::int64_t kLargestTried = std::int64_t{1} << 40;
  const auto at_most = [&](std::int64_t bound) { return proves({index, bound + 1}, given); };
  std::int64_t proved = std::min(index.range().max, kLargestTried);
  if (!at_most(proved)) {
    return index.range().max < kUnbounded ? std::optional(index.range().max) : std::nullopt;
  }
  if (!at_most(proved - 1)) return proved;
  std::int64_t unproved = std::max(index.range().min, -kLargestTried) - 1;
  while (proved - unproved > 1) {
    const std::int64_t middle = std::midpoint(unproved, proved);
    (at_most(middle) ? proved : unproved) = middle;
  }
  return proved;
}

}  // namespace tw::ir
