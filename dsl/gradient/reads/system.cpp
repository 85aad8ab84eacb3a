#include "dsl/gradient/reads/system.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "dsl/gradient/formulas.h"

namespace tw::ir::adjoint {
namespace {

/// The name of the domain's axis that an unknown such as "r#3" descends from.
std::string stem_of(const Symbol& unknown) {
  return unknown.name().substr(0, unknown.name().find('#'));
}

/// Returns x with a * x % modulus == 1. The two numbers must have no common factor.
std::int64_t inverse_modulo(std::int64_t a, std::int64_t modulus) {
  if (a % modulus <= 1) return 1;
  a %= modulus;
  return modulus - (modulus * inverse_modulo(modulus, a) - 1) / a;
}

/// Turns a bound on a quotient into one on its dividend: j / 64 < 2 becomes j < 128. A schedule can
/// partition at such a bound.
Less without_quotient(const Less& condition) {
  const Index slack = condition.right - condition.left - 1;
  for (const Term& term : slack.terms()) {
    const Atom& atom = term.factors.front();
    const Index rest = slack - index_of(term);
    if (term.factors.size() > 1 || atom.kind != Atom::Kind::div || !is_size(rest)) continue;
    const Index& dividend = atom.operands[0];
    const Index& divisor = atom.operands[1];
    if (term.coefficient == 1) return {-rest * divisor - 1, dividend};
    if (term.coefficient == -1) return {dividend, (rest + 1) * divisor};
  }
  return condition;
}

/// Writes -1 < j - 256 as 256 <= j.
Expr as_comparison(const Less& condition) {
  if (!condition.left.constant()) return compare(Op::less, condition.left, condition.right);
  const std::int64_t shift = std::min<std::int64_t>(condition.right.offset(), 0);
  return compare(Op::less_equal, condition.left + 1 - shift, condition.right - shift);
}

}  // namespace

Index blocks_in(const Index& extent, const Index& size) {
  if (extent % size == 0) return extent / size;
  return proves({extent, size + 1}) ? 1 : ceil_div(extent, size);
}

bool is_size(const Index& index) {
  return !is_data_dependent(index) && std::ranges::none_of(symbols_of(index), &Symbol::is_axis);
}

System::System(const Builder& builder, const Problem& problem)
    : builder_(&builder), known_(problem.known) {
  for (const Symbol& axis : problem.domain) {
    const Symbol unknown = unknown_like(axis, axis.extent());
    if (axis.extent() != 1) unknowns.push_back(unknown);
    at_[axis.name()] = unknown;
  }
  for (const auto& [left, right] : problem.equations)
    equations.push_back({substitute(left, at_), right});
  hints_ = substitute(problem.hints, at_);
}

Symbol System::unknown_like(const Symbol& like, const Index& extent) {
  return Symbol::axis(stem_of(like) + "#" + std::to_string(made_++), extent);
}

// The parameters are copies, since they are often parts of what this function changes.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void System::replace(Symbol unknown, Index value, const std::vector<Symbol>& added) {
  auto place = unknowns.erase(std::ranges::find(unknowns, unknown.name(), &Symbol::name));
  for (const Symbol& axis : added) {
    if (axis.extent() != 1) place = unknowns.insert(place, axis) + 1;
  }
  const Substitution with = {{unknown.name(), value}};
  for (auto& [name, index] : at_) index = substitute(index, with);
  for (auto& [left, right] : equations) {
    left = substitute(left, with);
    right = substitute(right, with);
  }
  conditions_ = substitute(conditions_, with);
  hints_ = substitute(hints_, with);
  require({-1, value});
  require({value, unknown.extent()});
}

void System::require(const Less& condition) {
  if (!proves(condition)) conditions_.push_back(condition);
}

bool System::rules_out(const Less& condition) const {
  return proves({condition.right, condition.left + 1}, conditions_);
}

std::vector<Symbol> System::unknowns_in(const Index& index) const {
  std::vector<Symbol> used = unknowns;
  std::erase_if(used, [&](const Symbol& unknown) { return !uses(index, unknown.name()); });
  return used;
}

double System::typical(const Index& size) const {
  return static_cast<double>(std::max<std::int64_t>(builder_->typical(size), 1));
}

std::optional<System::Coefficients> System::coefficients_of(const Index& sum) const {
  Coefficients terms;
  for (const Symbol& unknown : unknowns_in(sum)) {
    const std::optional<Index> stride = stride_along(sum, unknown);
    if (!stride || !is_size(*stride)) return {};
    // The solution divides by the stride. A dim may be 0 there, since the tensors are then empty.
    Conditions given;
    for (const Symbol& dim : symbols_of(*stride)) given.push_back({0, dim});
    const std::int64_t sign = proves({0, *stride}, given) ? 1 : -1;
    if (sign < 0 && !proves({*stride, 0}, given)) return {};
    terms.push_back({unknown, *stride * sign, sign});
  }
  return terms;
}

Index System::common_divisor(const Coefficients& terms) const {
  const auto divides_all = [&](const Index& size) {
    return std::ranges::all_of(terms, [&](const Coefficient& it) { return it.size % size == 0; });
  };
  std::int64_t factor = 0;
  for (const Coefficient& term : terms) {
    if (divides_all(term.size)) return term.size;
    factor = std::gcd(factor, term.size.multiple_of());
  }
  return factor;
}

bool System::solve_linear() {
  // Equations with fewer unknowns come first, since what they fix simplifies the others.
  std::optional<std::pair<std::size_t, Coefficients>> best;
  for (std::size_t n = 0; n < equations.size(); ++n) {
    auto terms = coefficients_of(equations[n].left - equations[n].right);
    if (terms && !terms->empty() && (!best || terms->size() < best->second.size()))
      best = {n, std::move(*terms)};
  }
  if (!best) return false;
  Index total = equations[best->first].right - equations[best->first].left;
  for (const auto& [unknown, size, sign] : best->second) total = total + size * sign * unknown;
  solve_linear(best->first, best->second, total);
  return true;
}

void System::solve_linear(std::size_t equation, const Coefficients& terms, const Index& total) {
  const auto sum_over = [](const Coefficients& some, const Index& divisor) {
    Index sum = 0;
    for (const auto& [unknown, size, sign] : some) sum = sum + size / divisor * sign * unknown;
    return sum;
  };
  if (const Index common = common_divisor(terms); common != 1) {
    equations[equation] = {sum_over(terms, common), total / common};
    return require({total % common, 1});
  }
  // Each choice divides the number of points that stay free by its gain.
  struct Choice {
    double gain = 0;
    std::size_t term = 0;
    bool fixes_remainder = false;
  } best;
  for (std::size_t n = 0; n < terms.size(); ++n) {
    const double extent = typical(terms[n].unknown.extent());
    const double gain = terms[n].size == 1 ? extent : 1 - 0.5 / extent;
    if (gain > best.gain) best = {gain, n, false};
  }
  for (std::size_t n = 0; terms.size() > 1 && n < terms.size(); ++n) {
    Coefficients others = terms;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(n));
    const Index step = common_divisor(others);
    if (step == 1 || !(terms[n].size == 1 || (terms[n].size.constant() && step.constant())))
      continue;
    const Index& extent = terms[n].unknown.extent();
    double longest = 1;
    for (const Coefficient& other : others)
      longest = std::max(longest, typical(other.unknown.extent()));
    const double gain = blocks_in(extent, step) == 1
                            ? std::numeric_limits<double>::infinity()
                            : longest * typical(extent) / typical(blocks_in(extent, step));
    if (gain > best.gain) best = {gain, n, true};
  }
  if (best.fixes_remainder) return fix_remainder(equation, terms, best.term, total);
  const auto& [unknown, size, sign] = terms[best.term];
  const Index scaled = (total - sum_over(terms, 1)) * sign + size * unknown;
  equations.erase(equations.begin() + static_cast<std::ptrdiff_t>(equation));
  require({scaled % size, 1});
  replace(unknown, scaled / size);
}

// All the other terms are multiples of a step, so the equation fixes this unknown modulo the step.
void System::fix_remainder(std::size_t equation, Coefficients others, std::size_t n,
                           const Index& total) {
  const auto [unknown, size, sign] = others[n];
  others.erase(others.begin() + static_cast<std::ptrdiff_t>(n));
  const Index step = common_divisor(others);
  const std::int64_t inverse = size == 1 ? 1 : inverse_modulo(size.offset(), step.offset());
  const Index first = total * (sign * inverse) % step;
  const Index beyond = first.constant() ? max(unknown.extent() - first, 0) : unknown.extent();
  const Symbol next = unknown_like(unknown, blocks_in(beyond, step));
  Index left = size * sign * next;
  for (const Coefficient& other : others)
    left = left + other.size / step * other.sign * other.unknown;
  const bool rounds_down = size == 1 && sign > 0;
  equations[equation] = {left, (rounds_down ? total : total - size * sign * first) / step};
  replace(unknown, first + step * next, {next});
}

void System::tighten() {
  std::vector<Symbol> longest_first = unknowns;
  std::ranges::stable_sort(longest_first, std::greater{},
                           [&](const Symbol& unknown) { return typical(unknown.extent()); });
  for (const Symbol& unknown : longest_first) tighten(unknown);
}

void System::tighten(const Symbol& unknown) {
  struct Bound {
    Index value;
    bool is_hint = false;
  };
  std::vector<Bound> lows = {{0}};
  std::vector<Bound> highs = {{unknown.extent() - 1}};
  for (const Conditions* some : {&conditions_, &hints_}) {
    for (const Less& condition : *some) {
      const Index slack = condition.right - condition.left - 1;
      const std::optional<Index> stride = stride_along(slack, unknown);
      if (!stride || *stride == 0 || !is_size(*stride) || is_data_dependent(slack)) continue;
      const Index rest = slack - *stride * unknown;
      if (proves({0, *stride})) lows.push_back({-(rest / *stride), some == &hints_});
      if (proves({*stride, 0})) highs.push_back({rest / -*stride, some == &hints_});
    }
  }
  std::optional<Interval> best;  // The first value, and the number of values.
  for (const Bound& low : lows) {
    for (const Bound& high : highs) {
      if (&low == lows.data() && &high == highs.data()) continue;
      // A hint is used only to remove an axis, since shifting one would spoil a matmul.
      const double longest = best ? typical(best->max) - 1 : typical(unknown.extent()) / 2;
      const auto limit =
          static_cast<std::int64_t>(low.is_hint || high.is_hint ? std::min(longest, 1.0) : longest);
      const Index count = high.value - low.value + 1;
      if (limit < 1 || !proves({count, limit + 1})) continue;
      best = {low.value, std::max<std::int64_t>(proved_maximum(count).value_or(limit), 1)};
    }
  }
  if (!best) return;
  const Symbol offset = unknown_like(unknown, best->max);
  replace(unknown, best->min + offset, {offset});
}

std::optional<Solution> System::solution() const {
  Solution result;
  Substitution named;
  std::vector<Symbol> bound = known_;
  for (const Symbol& unknown : unknowns) {
    if (unknown.extent() == 0) return {};
    bound.push_back(Symbol::axis(builder_->axis_name(stem_of(unknown), bound), unknown.extent()));
    result.free.push_back(bound.back());
    named[unknown.name()] = bound.back();
  }
  for (const auto& [name, index] : at_) result.at[name] = substitute(index, named);
  Conditions kept;
  for (const Less& condition : substitute(conditions_, named)) {
    if (proves(condition, kept)) continue;
    if (proves({condition.right, condition.left + 1}, kept)) return {};
    kept.push_back(condition);
    const bool is_summed =
        uses_any(make_index_value(condition.right - condition.left), result.free);
    result.conditions.push_back(as_comparison(is_summed ? condition : without_quotient(condition)));
  }
  for (const auto& [left, right] : equations) {
    if (left == right) continue;
    if (proves({left, right}) || proves({right, left})) return {};
    result.conditions.push_back(
        compare(Op::equal, substitute(right, named), substitute(left, named)));
  }
  for (const Symbol& unknown : unknowns) {
    const auto is_there = [&](const Equation& it) {
      return uses(it.left - it.right, unknown.name());
    };
    if (std::ranges::any_of(equations, is_there))
      result.searched = std::max(result.searched, 1.0) * typical(unknown.extent());
  }
  return result;
}

}  // namespace tw::ir::adjoint
