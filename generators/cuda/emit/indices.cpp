// Prints index expressions and conditions as C++, in 32-bit arithmetic where their ranges allow.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"

namespace tw::cuda {
namespace {

using ir::Atom;
using ir::Index;

std::int64_t magnitude(const Index& index) {
  const ir::Range range = ir::range_of(index);
  return std::min(std::max(range.max, -range.min), std::int64_t{1} << 40);
}

/// Whether a partial sum of the terms may overflow 32 bits.
bool is_wide(const Index& index) {
  std::int64_t bound = magnitude(index.offset());
  for (const ir::Term& term : index.terms()) bound += magnitude(index_of(term));
  return bound > std::numeric_limits<int>::max();
}

/// The index, in parentheses unless it is one name, number or call.
std::string tight(Context& context, const Index& index) {
  std::string text = print(context, index);
  int depth = 0;
  for (const char c : text) {
    depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
    if (depth == 0 && (c == ' ' || c == '-')) return "(" + text + ")";
  }
  return text;
}

std::string print_symbol(Context& context, const ir::Symbol& symbol) {
  const bool is_dim = !symbol.is_axis() && !symbol.name().starts_with('$') &&
                      !context.locals.contains(symbol.name());
  return is_dim ? context.parameters.size(symbol) : context.ids.of(symbol.name());
}

std::string print_division(Context& context, const Atom& atom) {
  const bool is_div = atom.kind == Atom::Kind::div;
  const Index& dividend = atom.operands[0];
  // A divisor can be 0 only where the result is masked, but the division is executed there too.
  const Index divisor = max(atom.operands[1], 1);
  if (!ir::proves({-1, dividend})) {
    return fmt::format("{}({}, {})", is_div ? "floor_div" : "floor_mod", print(context, dividend),
                       print(context, divisor));
  }
  const bool is_product = dividend.terms().size() == 1 && dividend.offset() == 0;
  return fmt::format("{} {} {}", is_product ? print(context, dividend) : tight(context, dividend),
                     is_div ? '/' : '%', tight(context, divisor));
}

std::string print_extreme(Context& context, const Atom& atom) {
  const std::string text =
      fmt::format("index_{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max",
                  print(context, atom.operands[0]), print(context, atom.operands[1]));
  // An index from data is printed as an i64, but once it is clamped 32 bits may hold it.
  const Index whole = ir::index_of(atom);
  return ir::is_data_dependent(whole) && !is_wide(whole) ? "int(" + text + ")" : text;
}

std::string print_atom(Context& context, const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::symbol: return print_symbol(context, *atom.symbol);
    case Atom::Kind::div:
    case Atom::Kind::mod: return print_division(context, atom);
    case Atom::Kind::min:
    case Atom::Kind::max: return print_extreme(context, atom);
    case Atom::Kind::opaque:
      return fmt::format("{}({})", value_name(index_type(ir::index_of(atom))),
                         print(context, atom.value));
  }
  return {};
}

/// Prints a term without its sign, in 64-bit arithmetic if `widen` is set.
std::string print_term(Context& context, const ir::Term& term, bool widen) {
  std::string text;
  for (const Atom& atom : term.factors) {
    const std::string factor = print_atom(context, atom);
    if (!text.empty()) {
      text += " * " + tight(context, index_of(atom));
    } else {
      text = widen && !factor.starts_with("i64(") ? "i64(" + factor + ")" : factor;
    }
  }
  const std::int64_t scale = std::abs(term.coefficient);
  return scale == 1 ? text : fmt::format("{} * {}", text, scale);
}

}  // namespace

std::string print(Context& context, const Index& index) {
  std::vector<ir::Term> terms = index.terms();
  std::ranges::stable_sort(terms, std::greater(), &ir::Term::coefficient);
  const bool wide = is_wide(index);
  std::string text;
  for (const ir::Term& term : terms) {
    const std::string part =
        print_term(context, term, wide && (text.empty() || is_wide(index_of(term))));
    if (text.empty()) {
      // C++ would read (i64(int(x))) + 1 as a cast to a function type.
      const bool is_call = term.factors.size() == 1 && term.factors[0].kind == Atom::Kind::opaque;
      text = term.coefficient > 0 ? part : is_call ? "-" + part : "-(" + part + ")";
    } else {
      text += (term.coefficient < 0 ? " - " : " + ") + part;
    }
  }
  if (text.empty()) return std::to_string(index.offset());
  if (index.offset() == 0) return text;
  return fmt::format("{} {} {}", text, index.offset() < 0 ? '-' : '+', std::abs(index.offset()));
}

std::string print(Context& context, const ir::Conditions& conditions) {
  std::string text;
  for (const auto& [left, right] : conditions) {
    if (!text.empty()) text += " && ";
    text += left == -1 ? print(context, right) + " >= 0"
                       : print(context, left) + " < " + print(context, right);
  }
  return text.empty() ? "true" : text;
}

std::string print_sum(Context& context, const std::string& base, const Index& index) {
  if (index == 0) return base;
  const bool is_sum = index.terms().size() + (index.offset() != 0 ? 1 : 0) > 1;
  return base + " + " + (is_sum ? tight(context, index) : print(context, index));
}

}  // namespace tw::cuda
