#include "dsl/index/analysis.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "dsl/index/memo.h"
#include "dsl/index/terms.h"

namespace tw::ir {
namespace {

using Kind = Atom::Kind;
using Varies = std::function<bool(const Symbol&)>;

Interval product_of(const Interval& a, const Interval& b) {
  const auto nonnegative = [](const Interval& x) { return proves({-1, x.min}); };
  const auto scaled = [](const Interval& x, const Index& scale) -> Interval {
    if (proves({-1, scale})) return {x.min * scale, x.max * scale};
    if (proves({scale, 1})) return {x.max * scale, x.min * scale};
    return {min(x.min * scale, x.max * scale), max(x.min * scale, x.max * scale)};
  };
  if (a.min == a.max) return scaled(b, a.min);
  if (b.min == b.max) return scaled(a, b.min);
  if (nonnegative(a) && nonnegative(b)) return {a.min * b.min, a.max * b.max};
  const Interval first = scaled(a, b.min);
  const Interval second = scaled(a, b.max);
  return {min(first.min, second.min), max(first.max, second.max)};
}

Interval quotient_of(const Interval& a, const Interval& b) {
  if (b.min == b.max) return {a.min / b.min, a.max / b.min};
  const Index least = max(b.min, 1);
  return {min(a.min / least, a.min / b.max), max(a.max / least, a.max / b.max)};
}

Interval remainder_of(const Interval& a, const Interval& b) {
  if (b.min == b.max && a.min / b.min == a.max / b.min) return {a.min % b.min, a.max % b.min};
  return {0, b.max - 1};
}

bool any_varies(const Index& index, const Varies& varies) {
  return std::ranges::any_of(
      symbols_of(index), [&](const Symbol& symbol) { return symbol.is_axis() && varies(symbol); });
}

/// Bounds one atom, which must depend on an axis that varies.
std::optional<Interval> interval_of_atom(const Atom& atom, const Varies& varies) {
  if (atom.kind == Kind::opaque) return std::nullopt;
  if (atom.symbol) {
    const auto extent = interval_of(atom.symbol->extent(), varies);
    if (!extent) return std::nullopt;
    return Interval{0, extent->max - 1};
  }
  const auto a = interval_of(atom.operands[0], varies);
  const auto b = interval_of(atom.operands[1], varies);
  if (!a || !b) return std::nullopt;
  switch (atom.kind) {
    case Kind::div: return quotient_of(*a, *b);
    case Kind::mod: return remainder_of(*a, *b);
    case Kind::min: return Interval{min(a->min, b->min), min(a->max, b->max)};
    default: return Interval{max(a->min, b->min), max(a->max, b->max)};
  }
}

const Atom* first_varying_atom(const Index& index, const Varies& varies) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      if (any_varies(index_of(atom), varies)) return &atom;
    }
  }
  return nullptr;
}

/// Whether `condition` has the same truth value at every position of `lane`, an axis of constant
/// extent.
bool is_uniform(const Less& condition, const Symbol& lane) {
  const Index slack = condition.right - condition.left - 1;
  if (!uses(slack, lane.name()) || proves(condition)) return true;
  const auto stride = stride_along(slack, lane);
  if (!stride || !stride->constant()) return false;
  // The condition is `slack >= 0`. Floor division by a positive number preserves that test, so the
  // condition is uniform if `lane` drops out of the quotient.
  return !uses(slack / (lane.extent() * std::abs(stride->offset())), lane.name());
}

bool is_aligned_run(const Index& offset, const Conditions& mask, const Symbol& axis, int length) {
  const Symbol run = Symbol::axis(axis.name() + "#run", ceil_div(axis.extent(), length));
  const Symbol lane = Symbol::axis(axis.name() + "#lane", length);
  const Substitution in_runs{{axis.name(), Index(run) * length + lane}};
  const Index start = substitute(offset, in_runs) - lane;
  if (uses(start, lane.name()) || known_factor(start) % length != 0) return false;
  return std::ranges::all_of(mask, [&](const Less& condition) {
    return is_uniform(substitute(condition, in_runs), lane);
  });
}

void require_positive_divisors(const Index& index, Conditions& conditions) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      for (const Index& operand : atom.operands) require_positive_divisors(operand, conditions);
      if (atom.kind != Kind::div && atom.kind != Kind::mod) continue;
      const Less positive{0, atom.operands[1]};
      if (!proves(positive, conditions)) conditions.push_back(positive);
    }
  }
}

}  // namespace

bool operator==(const Less& a, const Less& b) { return a.right - a.left == b.right - b.left; }

Less substitute(const Less& condition, const Substitution& with) {
  return {substitute(condition.left, with), substitute(condition.right, with)};
}

Conditions substitute(const Conditions& conditions, const Substitution& with) {
  Conditions result;
  result.reserve(conditions.size());
  for (const Less& condition : conditions) result.push_back(substitute(condition, with));
  return result;
}

std::string to_string(const Less& condition) {
  if (condition.left.constant() == -1) return "0 <= " + to_string(condition.right);
  return to_string(condition.left) + " < " + to_string(condition.right);
}

Range range_of(const Index& index) { return index.range(); }

std::int64_t known_factor(const Index& index) { return index.multiple_of(); }

Conditions unproved_bounds(const std::vector<Index>& indices, const std::vector<Index>& shape) {
  expect(indices.size() == shape.size(), "there is one index for each dimension");
  Conditions unproved;
  for (std::size_t d = 0; d < indices.size(); ++d) {
    for (const Less& bound : {Less{-1, indices[d]}, Less{indices[d], shape[d]}}) {
      if (!proves(bound) && std::ranges::find(unproved, bound) == unproved.end()) {
        unproved.push_back(bound);
      }
    }
  }
  return unproved;
}

Conditions safe_to_load(const std::vector<Index>& indices, const std::vector<Index>& shape) {
  // Divisors are tested first, because a bound on a quotient would wrongly prove its divisor
  // positive.
  Conditions conditions;
  for (const Index& index : indices) require_positive_divisors(index, conditions);
  std::ranges::copy(unproved_bounds(indices, shape), std::back_inserter(conditions));
  return conditions;
}

std::optional<Interval> interval_of(const Index& index, const Varies& varies) {
  const Atom* atom = first_varying_atom(index, varies);
  if (atom == nullptr) return Interval{index, index};
  const terms::Factored parts = terms::factor_out(index, *atom);
  const auto values = interval_of_atom(*atom, varies);
  const auto scale = interval_of(parts.cofactor, varies);
  const auto rest = interval_of(parts.rest, varies);
  if (!values || !scale || !rest) return std::nullopt;
  const Interval product = product_of(*scale, *values);
  return Interval{product.min + rest->min, product.max + rest->max};
}

std::optional<Index> stride_along(const Index& index, const Symbol& axis) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      if (!atom.symbol || atom.symbol->name() != axis.name()) continue;
      const auto [stride, rest] = terms::factor_out(index, atom);
      if (uses(stride, axis.name()) || uses(rest, axis.name())) return std::nullopt;
      return stride;
    }
  }
  if (uses(index, axis.name())) return std::nullopt;
  return 0;
}

int contiguous_run(const Index& offset, const Conditions& mask, const Symbol& axis, int limit) {
  if (limit < 2 || !uses(offset, axis.name())) return 1;
  // An axis of extent 1 is 0 as an index, but then `offset` does not use it.
  return terms::memoised(terms::key_of({offset, axis, limit}, mask), [&] {
    int length = static_cast<int>(std::bit_floor(static_cast<unsigned>(limit)));
    while (length > 1 && !is_aligned_run(offset, mask, axis, length)) length /= 2;
    return length;
  });
}

}  // namespace tw::ir
