// Traversals of an index: substituting, listing its symbols, evaluating and printing.
#include <fmt/core.h>

#include <algorithm>

#include "dsl/index/terms.h"
#include "dsl/ir/expr.h"

namespace tw::ir {
namespace {

using Kind = Atom::Kind;

Index apply_kind(Kind kind, const Index& a, const Index& b) {
  switch (kind) {
    case Kind::div: return a / b;
    case Kind::mod: return a % b;
    case Kind::min: return min(a, b);
    default: return max(a, b);
  }
}

/// Gives the replacement of a symbol or an opaque value, or nothing to keep it.
using LeafChange = std::function<std::optional<Index>(const Atom&)>;

std::optional<Index> change_leaves(const Index& index, const LeafChange& change);

std::optional<Index> change_leaves(const Atom& atom, const LeafChange& change) {
  if (atom.operands.empty()) return change(atom);
  const auto a = change_leaves(atom.operands[0], change);
  const auto b = change_leaves(atom.operands[1], change);
  if (!a && !b) return std::nullopt;
  return apply_kind(atom.kind, a.value_or(atom.operands[0]), b.value_or(atom.operands[1]));
}

/// Applies `change` to every symbol and opaque value. Returns nothing if none of them changed.
std::optional<Index> change_leaves(const Index& index, const LeafChange& change) {
  std::vector<Term> sum;
  std::int64_t offset = index.offset();
  bool changed = false;
  for (const Term& term : index.terms()) {
    Term kept{term.coefficient, {}};
    std::optional<Index> product;
    for (const Atom& atom : term.factors) {
      if (auto replacement = change_leaves(atom, change)) {
        product = product ? *product * *replacement : std::move(*replacement);
      } else {
        kept.factors.push_back(atom);
      }
    }
    if (!product) {
      sum.push_back(std::move(kept));
      continue;
    }
    changed = true;
    const Index whole = *product * (kept.factors.empty() ? kept.coefficient : index_of(kept));
    sum.insert(sum.end(), whole.terms().begin(), whole.terms().end());
    offset = terms::add(offset, whole.offset());
  }
  if (!changed) return std::nullopt;
  return Index::sum(std::move(sum), offset);
}

std::optional<Index> changed_value(const Atom& atom, const Expr& value) {
  if (value == atom.value) return std::nullopt;
  return Index::opaque(value);
}

bool any_leaf(const Index& index, const std::function<bool(const Atom&)>& test) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      const bool found = atom.operands.empty()
                             ? test(atom)
                             : any_leaf(atom.operands[0], test) || any_leaf(atom.operands[1], test);
      if (found) return true;
    }
  }
  return false;
}

std::int64_t evaluate_atom(const Atom& atom, const std::map<std::string, std::int64_t>& values) {
  if (atom.symbol) {
    const auto found = values.find(atom.symbol->name());
    if (found == values.end()) throw InternalError(atom.symbol->name() + " has no value");
    return found->second;
  }
  expect(atom.kind != Kind::opaque, "an index that is evaluated does not depend on data");
  const std::int64_t a = evaluate(atom.operands[0], values);
  const std::int64_t b = evaluate(atom.operands[1], values);
  switch (atom.kind) {
    case Kind::div: return b > 0 ? terms::floor_div(a, b) : 0;
    case Kind::mod: return b > 0 ? terms::floor_mod(a, b) : 0;
    case Kind::min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

bool is_infix(const Atom& atom) { return atom.kind == Kind::div || atom.kind == Kind::mod; }

std::string operand_text(const Index& index) {
  const bool lone = index.terms().size() == 1 && index.offset() == 0 &&
                    index.terms()[0].coefficient == 1 && index.terms()[0].factors.size() == 1;
  const bool tight = lone ? !is_infix(index.terms()[0].factors[0]) : index.constant() >= 0;
  return tight ? to_string(index) : "(" + to_string(index) + ")";
}

std::string atom_text(const Atom& atom) {
  if (atom.symbol) return atom.symbol->name();
  if (atom.kind == Kind::opaque) {
    const std::string text = to_string(atom.value);
    return as<Apply>(atom.value) != nullptr ? "(" + text + ")" : text;
  }
  const Index& a = atom.operands[0];
  const Index& b = atom.operands[1];
  if (is_infix(atom)) {
    return operand_text(a) + (atom.kind == Kind::div ? " / " : " % ") + operand_text(b);
  }
  return fmt::format("{}({}, {})", atom.kind == Kind::min ? "min" : "max", to_string(a),
                     to_string(b));
}

/// Prints a term without its sign. `alone` is false if a unary minus will precede the term, in
/// which case a division or a modulo needs parentheses.
std::string term_text(const Term& term, bool alone) {
  const std::int64_t scale = std::abs(term.coefficient);
  const bool bare = alone && scale == 1 && term.factors.size() == 1;
  std::string text = scale == 1 ? "" : std::to_string(scale);
  for (const Atom& atom : term.factors) {
    if (!text.empty()) text += " * ";
    text += is_infix(atom) && !bare ? "(" + atom_text(atom) + ")" : atom_text(atom);
  }
  return text;
}

/// Orders terms as people write them: positive terms before negative ones, and large strides first.
bool is_written_before(const Term* a, const Term* b) {
  if ((a->coefficient < 0) != (b->coefficient < 0)) return b->coefficient < 0;
  if (a->factors.size() != b->factors.size()) return a->factors.size() > b->factors.size();
  return std::abs(a->coefficient) > std::abs(b->coefficient);
}

}  // namespace

Index substitute(const Index& index, const Substitution& with) {
  if (with.empty()) return index;
  const auto change = [&](const Atom& atom) -> std::optional<Index> {
    if (!atom.symbol) return changed_value(atom, substitute(atom.value, with));
    const Symbol& symbol = *atom.symbol;
    if (const auto found = with.find(symbol.name()); found != with.end()) return found->second;
    if (!symbol.is_axis() || symbol.extent().constant()) return std::nullopt;
    const Index extent = substitute(symbol.extent(), with);
    if (extent == symbol.extent()) return std::nullopt;
    return Symbol::axis(symbol.name(), extent);
  };
  return change_leaves(index, change).value_or(index);
}

Index map_opaque(const Index& index, const std::function<Expr(const Expr&)>& change) {
  if (!is_data_dependent(index)) return index;
  const auto change_value = [&](const Atom& atom) {
    return atom.symbol ? std::nullopt : changed_value(atom, change(atom.value));
  };
  return change_leaves(index, change_value).value_or(index);
}

std::vector<Symbol> symbols_of(const Index& index) {
  std::vector<Symbol> symbols;
  any_leaf(index, [&](const Atom& atom) {
    for (const Symbol& symbol : atom.symbol ? std::vector{*atom.symbol} : symbols_of(atom.value)) {
      if (std::ranges::find(symbols, symbol) == symbols.end()) symbols.push_back(symbol);
    }
    return false;
  });
  return symbols;
}

bool uses(const Index& index, const std::string& symbol) {
  return any_leaf(index, [&](const Atom& atom) {
    if (atom.symbol) return atom.symbol->name() == symbol;
    return std::ranges::any_of(symbols_of(atom.value),
                               [&](const Symbol& inner) { return inner.name() == symbol; });
  });
}

bool is_data_dependent(const Index& index) {
  return any_leaf(index, [](const Atom& atom) { return atom.kind == Kind::opaque; });
}

std::int64_t evaluate(const Index& index, const std::map<std::string, std::int64_t>& values) {
  std::int64_t sum = index.offset();
  for (const Term& term : index.terms()) {
    std::int64_t product = term.coefficient;
    for (const Atom& atom : term.factors) {
      product = terms::multiply(product, evaluate_atom(atom, values));
    }
    sum = terms::add(sum, product);
  }
  return sum;
}

std::string to_string(const Index& index) {
  std::vector<const Term*> order;
  order.reserve(index.terms().size());
  for (const Term& term : index.terms()) order.push_back(&term);
  std::ranges::stable_sort(order, is_written_before);
  const std::int64_t offset = index.offset();
  const bool offset_first = order.empty() || (order[0]->coefficient < 0 && offset > 0);
  std::string text = offset_first ? std::to_string(offset) : "";
  for (const Term* term : order) {
    const bool negative = term->coefficient < 0;
    const bool leading = text.empty();
    if (!leading) text += negative ? " - " : " + ";
    if (leading && negative) text += "-";
    text += term_text(*term, !(leading && negative));
  }
  if (offset_first || offset == 0) return text;
  const std::string number = std::to_string(offset);
  return offset < 0 ? text + " - " + number.substr(1) : text + " + " + number;
}

}  // namespace tw::ir
