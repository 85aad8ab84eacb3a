// Makes the equations linear, by splitting axes and by taking cases. system.cpp solves those.
#include "dsl/gradient/reads/solver.h"

#include <algorithm>

#include "dsl/gradient/formulas.h"
#include "dsl/gradient/reads/system.h"

namespace tw::ir::adjoint {
namespace {

using AtomKind = Atom::Kind;

/// Returns the first term of `index` that passes `test`, inner terms before outer ones.
const Term* find_term(const Index& index, const std::function<bool(const Term&)>& test) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      for (const Index& operand : atom.operands) {
        if (const Term* inner = find_term(operand, test)) return inner;
      }
    }
    if (test(term)) return &term;
  }
  return nullptr;
}

/// Returns the first atom of the equations that passes `test`, inner atoms before outer ones.
std::optional<Atom> find_atom(const System& system, const std::function<bool(const Atom&)>& test) {
  for (const auto& [left, right] : system.equations) {
    const Term* term =
        find_term(left, [&](const Term& it) { return std::ranges::any_of(it.factors, test); });
    if (term != nullptr) return *std::ranges::find_if(term->factors, test);
  }
  return {};
}

Index applied(AtomKind kind, const Index& a, const Index& b) {
  if (kind == AtomKind::div) return a / b;
  if (kind == AtomKind::mod) return a % b;
  return kind == AtomKind::min ? min(a, b) : max(a, b);
}

using AtomChange = std::function<std::optional<Index>(const Atom&)>;

Index with_atoms_changed(const Index& index, const AtomChange& change) {
  Index sum = index.offset();
  for (const Term& term : index.terms()) {
    Index product = term.coefficient;
    for (const Atom& atom : term.factors) {
      std::optional<Index> factor = change(atom);
      if (!factor && !atom.operands.empty()) {
        factor = applied(atom.kind, with_atoms_changed(atom.operands[0], change),
                         with_atoms_changed(atom.operands[1], change));
      }
      product = product * factor.value_or(index_of(atom));
    }
    sum = sum + product;
  }
  return sum;
}

void change_atoms(System& system, const AtomChange& change) {
  for (Equation& equation : system.equations)
    equation.left = with_atoms_changed(equation.left, change);
}

bool divides_unknowns(const System& system, const Atom& atom) {
  return (atom.kind == AtomKind::div || atom.kind == AtomKind::mod) && is_size(atom.operands[1]) &&
         !is_data_dependent(atom.operands[0]) && !system.unknowns_in(atom.operands[0]).empty();
}

/// For u / c or u % c, replaces the unknown u by c * quotient + remainder.
bool split_an_unknown(System& system) {
  const auto atom = find_atom(system, [&](const Atom& it) {
    return divides_unknowns(system, it) && it.operands[0].symbol().has_value();
  });
  if (!atom) return false;
  const Symbol whole = *atom->operands[0].symbol();
  const Index& radix = atom->operands[1];
  const Symbol high = system.unknown_like(whole, blocks_in(whole.extent(), radix));
  const Symbol low = system.unknown_like(whole, radix);
  system.replace(whole, radix * high + low, {high, low});
  return true;
}

/// Gives a compound dividend an unknown and an equation of its own, so that it can be split.
bool name_a_dividend(System& system) {
  const auto atom = find_atom(system, [&](const Atom& it) { return divides_unknowns(system, it); });
  if (!atom) return false;
  const Index& dividend = atom->operands[0];
  const Interval span = *interval_of(dividend, [](const Symbol& it) { return it.is_axis(); });
  const Index& radix = atom->operands[1];
  const Index start = proves({-1, span.min}) ? 0 : span.min / radix * radix;
  const Symbol named =
      system.unknown_like(system.unknowns_in(dividend).front(), max(span.max - start + 1, 0));
  change_atoms(system, [&](const Atom& it) -> std::optional<Index> {
    if (!divides_unknowns(system, it) || it.operands[0] != dividend) return {};
    return applied(it.kind, start + named, it.operands[1]);
  });
  system.unknowns.push_back(named);
  system.equations.push_back({dividend, start + named});
  return true;
}

/// If an equation multiplies unknowns and one has few values, returns a case for each value.
std::vector<System> cases_of_a_factor(const System& system) {
  constexpr std::int64_t kMostValues = 4;
  const auto is_unknown = [&](const Atom& it) { return !system.unknowns_in(index_of(it)).empty(); };
  const auto is_short = [&](const Atom& it) {
    return it.symbol && is_unknown(it) && it.symbol->range().max < kMostValues;
  };
  for (const Equation& equation : system.equations) {
    const Term* product = find_term(equation.left, [&](const Term& term) {
      return std::ranges::count_if(term.factors, is_unknown) > 1 &&
             std::ranges::any_of(term.factors, is_short);
    });
    if (product == nullptr) continue;
    const Symbol& factor = *std::ranges::find_if(product->factors, is_short)->symbol;
    std::vector<System> cases(factor.range().max + 1, system);
    for (std::int64_t value = 0; value < std::ssize(cases); ++value)
      cases[value].replace(factor, value);
    return cases;
  }
  return {};
}

/// If an equation has a minimum or a maximum of unknowns, returns a case for each possible winner.
std::vector<System> cases_of_an_extreme(const System& system) {
  const auto atom = find_atom(system, [&](const Atom& it) {
    return (it.kind == AtomKind::min || it.kind == AtomKind::max) &&
           !is_data_dependent(index_of(it)) && !system.unknowns_in(index_of(it)).empty();
  });
  if (!atom) return {};
  // A tie goes to the operand that varies, so that a clamp's inner case covers its whole range.
  const bool first_varies = !system.unknowns_in(atom->operands[0]).empty();
  std::vector<System> cases;
  for (const bool first_wins : {first_varies, !first_varies}) {
    const Index& winner = atom->operands[first_wins ? 0 : 1];
    const Index& loser = atom->operands[first_wins ? 1 : 0];
    const int tie = first_wins == first_varies ? 1 : 0;
    const Less wins =
        atom->kind == AtomKind::min ? Less{winner, loser + tie} : Less{loser, winner + tie};
    if (system.rules_out(wins) && (!cases.empty() || tie != 0)) continue;
    System& one = cases.emplace_back(system);
    one.require(wins);
    change_atoms(one, [&](const Atom& it) {
      return index_of(it) == index_of(*atom) ? std::optional(winner) : std::nullopt;
    });
  }
  return cases;
}

/// Simplifies `system` until it is solved or stuck, or returns the cases into which it divides.
std::vector<System> advance(System& system, bool may_divide) {
  constexpr int kMostSteps = 100;
  for (int step = 0; step < kMostSteps; ++step) {
    if (split_an_unknown(system) || name_a_dividend(system)) continue;
    if (auto cases = cases_of_a_factor(system); may_divide && !cases.empty()) return cases;
    if (system.solve_linear()) continue;
    return may_divide ? cases_of_an_extreme(system) : std::vector<System>{};
  }
  return {};
}

}  // namespace

std::vector<Solution> solve(const Builder& builder, const Problem& problem) {
  constexpr std::size_t kMostCases = 32;
  std::vector<Solution> solutions;
  std::vector<System> pending = {System(builder, problem)};
  while (!pending.empty()) {
    System system = std::move(pending.back());
    pending.pop_back();
    const std::vector<System> cases =
        advance(system, solutions.size() + pending.size() < kMostCases);
    pending.insert(pending.end(), cases.rbegin(), cases.rend());
    if (!cases.empty()) continue;
    system.tighten();
    if (auto solution = system.solution()) solutions.push_back(std::move(*solution));
  }
  return solutions;
}

Solution split_divided_axes(const Builder& builder, const Problem& problem) {
  System system(builder, problem);
  constexpr int kMostSplits = 32;
  int splits = 0;
  while (splits < kMostSplits && split_an_unknown(system)) ++splits;
  system.equations.clear();
  return system.solution().value();
}

}  // namespace tw::ir::adjoint
