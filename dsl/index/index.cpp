// Symbols, and the sums and products of indices.
#include "dsl/index/index.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "dsl/index/analysis.h"
#include "dsl/index/terms.h"
#include "dsl/ir/expr.h"

namespace tw::ir {

struct SymbolNode {
  std::string name;
  std::optional<Index> extent;
  Range range;
  std::int64_t multiple_of = 1;
};

struct IndexNode {
  std::vector<Term> terms;
  std::int64_t offset = 0;
  std::size_t hash = 0;
  Range range;
  std::int64_t multiple_of = 0;
};

namespace {

std::size_t mix(std::size_t seed, std::size_t value) {
  return seed ^ (value + 0x9e3779b97f4a7c15U + (seed << 6U) + (seed >> 2U));
}

std::size_t hash_of(const Atom& atom) {
  if (atom.symbol) return std::hash<std::string>()(atom.symbol->name());
  if (atom.kind == Atom::Kind::opaque) return atom.value->hash;
  return mix(mix(static_cast<std::size_t>(atom.kind), atom.operands[0].hash()),
             atom.operands[1].hash());
}

/// Sorts the terms and adds up those with the same factors. Constant terms are added to `offset`.
std::vector<Term> collect(std::vector<Term> loose, std::int64_t& offset) {
  const auto precedes = [](const Atom& a, const Atom& b) { return terms::compare(a, b) < 0; };
  for (Term& term : loose) {
    if (term.factors.size() > 1) std::ranges::sort(term.factors, precedes);
  }
  std::ranges::sort(
      loose, [](const Term& a, const Term& b) { return terms::compare(a.factors, b.factors) < 0; });
  Term* kept = nullptr;
  for (Term& term : loose) {
    if (term.factors.empty()) {
      offset = terms::add(offset, std::exchange(term.coefficient, 0));
    } else if (kept != nullptr && terms::compare(kept->factors, term.factors) == 0) {
      kept->coefficient = terms::add(kept->coefficient, std::exchange(term.coefficient, 0));
    } else {
      kept = &term;
    }
  }
  std::erase_if(loose, [](const Term& term) { return term.coefficient == 0; });
  return loose;
}

void append_scaled(std::vector<Term>& sum, const Index& index, std::int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : index.terms()) {
    sum.push_back({terms::multiply(term.coefficient, scale), term.factors});
  }
}

Index add_scaled(const Index& a, const Index& b, std::int64_t scale) {
  if (b.constant() == 0) return a;
  std::vector<Term> sum;
  sum.reserve(a.terms().size() + b.terms().size());
  append_scaled(sum, a, 1);
  append_scaled(sum, b, scale);
  return Index::sum(std::move(sum), terms::add(a.offset(), terms::multiply(b.offset(), scale)));
}

Index extreme(Atom::Kind kind, const Index& a, const Index& b) {
  const bool least = kind == Atom::Kind::min;
  if (proves({a, b + 1})) return least ? a : b;
  if (proves({b, a + 1})) return least ? b : a;
  return index_of(terms::compare(a, b) < 0 ? terms::make_atom(kind, a, b)
                                           : terms::make_atom(kind, b, a));
}

}  // namespace

Symbol::Symbol(std::shared_ptr<const SymbolNode> node) : node_(std::move(node)) {}

Symbol Symbol::axis(std::string name, const Index& extent) {
  const std::int64_t most = extent.range().max;
  const Range range{0, most == kUnbounded ? most : std::max<std::int64_t>(most - 1, 0)};
  return Symbol(std::make_shared<SymbolNode>(SymbolNode{std::move(name), extent, range}));
}

Symbol Symbol::size(std::string name, Range range, std::int64_t multiple_of) {
  expect(multiple_of > 0, "a size is a multiple of a positive number");
  range = {std::max(range.min, -kUnbounded), std::min(range.max, kUnbounded)};
  return Symbol(
      std::make_shared<SymbolNode>(SymbolNode{std::move(name), std::nullopt, range, multiple_of}));
}

const std::string& Symbol::name() const { return node_->name; }
bool Symbol::is_axis() const { return node_->extent.has_value(); }
Range Symbol::range() const { return node_->range; }
std::int64_t Symbol::multiple_of() const { return node_->multiple_of; }

const Index& Symbol::extent() const {
  const std::optional<Index>& extent = node_->extent;
  if (!extent) throw InternalError("the size " + name() + " has no extent");
  return *extent;
}

bool operator==(const Symbol& a, const Symbol& b) {
  return terms::compare(Atom{.symbol = a}, Atom{.symbol = b}) == 0;
}

Index::Index(std::vector<Term> canonical_terms, std::int64_t offset) {
  auto node = std::make_shared<IndexNode>();
  node->offset = offset;
  node->hash = static_cast<std::size_t>(offset);
  node->range = terms::range_of(canonical_terms, offset);
  node->multiple_of = offset < -kUnbounded ? 1 : std::abs(offset);
  for (const Term& term : canonical_terms) {
    // This coefficient could not be negated.
    if (term.coefficient == INT64_MIN) throw terms::Overflow();
    node->multiple_of = std::gcd(node->multiple_of, terms::factor_of(term));
    node->hash = mix(node->hash, static_cast<std::size_t>(term.coefficient));
    for (const Atom& atom : term.factors) node->hash = mix(node->hash, hash_of(atom));
  }
  node->terms = std::move(canonical_terms);
  node_ = std::move(node);
}

// Small constants are made far more often than any other index. They point into a table that is
// never freed, so making and copying them needs no allocation and no reference count.
Index::Index(std::int64_t value) {
  constexpr std::int64_t kMostShared = 512;
  static const auto* const kShared = [] {
    auto* table = new std::vector<Index>();
    for (std::int64_t n = -kMostShared; n <= kMostShared; ++n) table->push_back(Index({}, n));
    return table;
  }();
  node_ = value < -kMostShared || value > kMostShared
              ? Index({}, value).node_
              : std::shared_ptr<const IndexNode>(std::shared_ptr<void>(),
                                                 (*kShared)[value + kMostShared].node_.get());
}

Index::Index(const Symbol& symbol)
    : Index(symbol.is_axis() && symbol.range().max == 0
                ? std::vector<Term>()
                : std::vector<Term>{Term{1, {Atom{.symbol = symbol}}}},
            0) {}

Index Index::opaque(std::shared_ptr<const ExprNode> value) {
  if (const auto* known = as<IndexValue>(value)) return known->index;
  if (const auto* known = as<Constant>(value)) return known->integer;
  return index_of(Atom{.kind = Atom::Kind::opaque, .value = std::move(value)});
}

Index Index::sum(std::vector<Term> terms, std::int64_t offset) {
  std::vector<Term> collected = collect(std::move(terms), offset);
  if (collected.empty()) return offset;
  Index plain(std::move(collected), offset);
  std::optional<Index> shorter = terms::recombine(plain);
  return std::move(shorter ? *shorter : plain);
}

const std::vector<Term>& Index::terms() const { return node_->terms; }
std::int64_t Index::offset() const { return node_->offset; }
std::size_t Index::hash() const { return node_->hash; }
Range Index::range() const { return node_->range; }
std::int64_t Index::multiple_of() const { return node_->multiple_of; }

std::optional<std::int64_t> Index::constant() const {
  if (!terms().empty()) return std::nullopt;
  return offset();
}

std::optional<Symbol> Index::symbol() const {
  if (offset() != 0 || terms().size() != 1) return std::nullopt;
  const Atom* atom = terms::bare_atom(terms()[0], Atom::Kind::symbol);
  return atom != nullptr ? atom->symbol : std::nullopt;
}

bool operator==(const Index& a, const Index& b) {
  return a.hash() == b.hash() && terms::compare(a, b) == 0;
}

Index operator+(const Index& a, const Index& b) {
  return a.constant() == 0 ? b : add_scaled(a, b, 1);
}
Index operator-(const Index& a, const Index& b) { return add_scaled(a, b, -1); }
Index operator-(const Index& a) { return add_scaled(0, a, -1); }

Index operator*(const Index& a, const Index& b) {
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  std::vector<Term> sum;
  append_scaled(sum, a, b.offset());
  append_scaled(sum, b, a.offset());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      Term product{terms::multiply(left.coefficient, right.coefficient), left.factors};
      product.factors.insert(product.factors.end(), right.factors.begin(), right.factors.end());
      sum.push_back(std::move(product));
    }
  }
  return Index::sum(std::move(sum), terms::multiply(a.offset(), b.offset()));
}

Index min(const Index& a, const Index& b) { return extreme(Atom::Kind::min, a, b); }
Index max(const Index& a, const Index& b) { return extreme(Atom::Kind::max, a, b); }

Index index_of(const Atom& atom) {
  return atom.symbol ? Index(*atom.symbol) : index_of(Term{1, {atom}});
}
Index index_of(const Term& term) { return Index::sum({term}); }

}  // namespace tw::ir
