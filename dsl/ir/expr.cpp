#include "dsl/ir/expr.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory_resource>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "dsl/ir/number.h"

namespace tw::ir {
namespace {

using What = decltype(ExprNode::what);

void mix(std::size_t& hash, std::size_t value) {
  hash = (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15U;
}

std::uint64_t bits_of(const Constant& constant) {
  return std::bit_cast<std::uint64_t>(constant.real) ^ static_cast<std::uint64_t>(constant.integer);
}

std::size_t hash_of(Type type, const What& what) {
  std::size_t hash = what.index() + 1;
  mix(hash, static_cast<std::size_t>(type));
  if (const auto* constant = std::get_if<Constant>(&what)) {
    mix(hash, bits_of(*constant));
  } else if (const auto* value = std::get_if<IndexValue>(&what)) {
    mix(hash, value->index.hash());
  } else if (const auto* variable = std::get_if<Variable>(&what)) {
    mix(hash, std::hash<std::string>{}(variable->name));
  } else if (const auto* apply = std::get_if<Apply>(&what)) {
    mix(hash, static_cast<std::size_t>(apply->op) + (apply->is_exact ? 256 : 0));
    for (const Expr& arg : apply->args) mix(hash, arg->hash);
  } else if (const auto* read = std::get_if<Read>(&what)) {
    mix(hash, std::hash<std::string>{}(read->tensor) + static_cast<std::size_t>(read->component));
    for (const Index& index : read->indices) mix(hash, index.hash());
    if (read->fill) mix(hash, read->fill->hash);
  }
  return hash;
}

Expr make_node(Type type, What what, SourceLocation where = {}) {
  const std::size_t hash = hash_of(type, what);
  return std::make_shared<const ExprNode>(ExprNode{type, std::move(what), std::move(where), hash});
}

// Compares expressions structurally. It remembers the pairs of nodes that it has seen, so that
// shared subexpressions are compared only once.
class Comparison {
 public:
  bool equal(const Expr& a, const Expr& b) {
    if (a == b) return true;
    if (!a || !b || a->hash != b->hash || a->type != b->type) return false;
    if (a->what.index() != b->what.index()) return false;
    if (as<Apply>(a) != nullptr) return equal_applies(a, b);
    if (const auto* constant = as<Constant>(a)) {
      return bits_of(*constant) == bits_of(*as<Constant>(b));
    }
    if (const auto* value = as<IndexValue>(a)) return value->index == as<IndexValue>(b)->index;
    if (const auto* variable = as<Variable>(a)) return variable->name == as<Variable>(b)->name;
    const Read& x = *as<Read>(a);
    const Read& y = *as<Read>(b);
    return x.tensor == y.tensor && x.component == y.component && x.indices == y.indices &&
           equal(x.fill, y.fill);
  }

 private:
  bool equal_applies(const Expr& a, const Expr& b) {
    // Any difference ends the whole comparison, so a pair that was seen before must have been
    // equal.
    if (!met_.emplace(a.get(), b.get()).second) return true;
    const Apply& x = *as<Apply>(a);
    const Apply& y = *as<Apply>(b);
    if (x.op != y.op || x.is_exact != y.is_exact || x.args.size() != y.args.size()) return false;
    for (std::size_t n = 0; n < x.args.size(); ++n) {
      if (!equal(x.args[n], y.args[n])) return false;
    }
    return true;
  }

  std::set<std::pair<const ExprNode*, const ExprNode*>> met_;
};

template <class See>
void for_each_opaque_value(const Index& index, const See& see) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.value) see(atom.value);
      for (const Index& operand : atom.operands) for_each_opaque_value(operand, see);
    }
  }
}

template <class See>
void for_each_operand(const Expr& expr, const See& see) {
  if (const auto* apply = as<Apply>(expr)) {
    for (const Expr& arg : apply->args) see(arg);
  } else if (const auto* value = as<IndexValue>(expr)) {
    for_each_opaque_value(value->index, see);
  } else if (const auto* read = as<Read>(expr)) {
    for (const Index& index : read->indices) for_each_opaque_value(index, see);
    if (read->fill) see(read->fill);
  }
}

/// Memory for the table of one traversal. Most expressions are small, and then need no allocation.
/// Traversals nest once for each inlined Func, so the buffer must be small too.
class Arena : public std::pmr::monotonic_buffer_resource {
 public:
  Arena() : monotonic_buffer_resource(&buffer_, sizeof buffer_) {}

 private:
  std::array<std::byte, 384> buffer_{};
};

class Walk {
 public:
  explicit Walk(const std::function<void(const Expr&)>& see) : see_(see) {}

  void from(const Expr& node) {
    if (!seen_.insert(node.get()).second) return;
    for_each_operand(node, [this](const Expr& operand) { from(operand); });
    see_(node);
  }

 private:
  const std::function<void(const Expr&)>& see_;
  Arena arena_;
  std::pmr::unordered_set<const ExprNode*> seen_{&arena_};
};

/// Collects the symbols of `index`, except those inside opaque values, which `visit` reaches
/// anyway.
void add_own_symbols(const Index& index, std::unordered_set<std::string>& names,
                     std::vector<Symbol>& symbols) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.symbol && names.insert(atom.symbol->name()).second) symbols.push_back(*atom.symbol);
      for (const Index& operand : atom.operands) add_own_symbols(operand, names, symbols);
    }
  }
}

using ChangeExpr = std::function<Expr(const Expr&)>;
using ChangeIndex = std::function<Index(const Index&)>;

// Rebuilds `expr` with `operand` applied to its operands and `index` to its indices. An Apply whose
// operands do not change is returned as it is.
Expr map_operands(const Expr& expr, const ChangeExpr& operand, const ChangeIndex& index) {
  if (const auto* apply = as<Apply>(expr)) {
    Apply changed = *apply;
    for (Expr& arg : changed.args) arg = operand(arg);
    return changed.args == apply->args ? expr
                                       : make_node(expr->type, std::move(changed), expr->where);
  }
  if (const auto* value = as<IndexValue>(expr)) {
    return make_node(expr->type, IndexValue{index(value->index)}, expr->where);
  }
  if (const auto* read = as<Read>(expr)) {
    Read changed = *read;
    for (Index& position : changed.indices) position = index(position);
    if (changed.fill) changed.fill = operand(changed.fill);
    return make_node(expr->type, std::move(changed), expr->where);
  }
  return expr;
}

}  // namespace

const Apply* as(const Expr& expr, Op op) {
  const auto* apply = as<Apply>(expr);
  return apply != nullptr && apply->op == op ? apply : nullptr;
}

Expr make_constant(Type type, double value) {
  if (!is_float(type)) return make_integer(type, truncate_to(type, value));
  // All NaNs get the same bits, so that equal programs have equal hashes.
  if (std::isnan(value)) value = std::numeric_limits<double>::quiet_NaN();
  return make_node(type, Constant{.real = value});
}

Expr make_integer(Type type, std::int64_t value) {
  if (is_float(type)) return make_constant(type, static_cast<double>(value));
  return make_node(type, Constant{.integer = wrap_to(type, value)});
}

Expr make_index_value(const Index& index) { return make_node(Type::i64, IndexValue{index}); }

Expr make_variable(Type type, std::string name) {
  return make_node(type, Variable{std::move(name)});
}

Expr make_read(Type type, Read read, SourceLocation where) {
  return make_node(type, std::move(read), std::move(where));
}

Expr make_apply(Type type, Op op, std::vector<Expr> args, SourceLocation where) {
  return make_node(type, Apply{op, std::move(args)}, std::move(where));
}

Expr make_exact(const Expr& expr) {
  Apply exact = *as<Apply>(expr);
  exact.is_exact = true;
  return make_node(expr->type, std::move(exact), expr->where);
}

Expr make_cast(Type type, const Expr& value) {
  return value->type == type ? value : make_apply(type, Op::cast, {value}, value->where);
}

Expr make_masked(const Conditions& mask, const Expr& value, const Expr& otherwise) {
  Expr all;
  for (const Less& condition : mask) {
    const Expr holds =
        make_apply(Type::boolean, Op::less,
                   {make_index_value(condition.left), make_index_value(condition.right)});
    all = all ? make_apply(Type::boolean, Op::bit_and, {all, holds}) : holds;
  }
  return all ? make_apply(value->type, Op::select, {all, value, otherwise}, value->where) : value;
}

bool same(const Expr& a, const Expr& b) { return a == b || Comparison().equal(a, b); }

std::vector<Index> indices_of(const Expr& expr) {
  if (const auto* read = as<Read>(expr)) return read->indices;
  if (const auto* value = as<IndexValue>(expr)) return {value->index};
  return {};
}

std::vector<Expr> operands_of(const Expr& expr) {
  std::vector<Expr> operands;
  for_each_operand(expr, [&](const Expr& operand) { operands.push_back(operand); });
  return operands;
}

void visit(const Expr& expr, const std::function<void(const Expr&)>& see) { Walk(see).from(expr); }

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& change) {
  Arena arena;
  std::pmr::unordered_map<const ExprNode*, Expr> changed(&arena);
  const ChangeExpr rewritten = [&](const Expr& node) {
    const auto found = changed.find(node.get());
    return found != changed.end() ? found->second : node;
  };
  const ChangeIndex index = [&](const Index& position) { return map_opaque(position, rewritten); };
  ir::visit(expr, [&](const Expr& node) {
    bool is_touched = false;
    for_each_operand(node, [&](const Expr& it) { is_touched |= changed.contains(it.get()); });
    Expr result = change(is_touched ? map_operands(node, rewritten, index) : node);
    if (result != node) changed.emplace(node.get(), std::move(result));
  });
  return rewritten(expr);
}

Expr substitute(const Expr& expr, const Substitution& with) {
  if (with.empty()) return expr;
  Arena arena;
  std::pmr::unordered_map<const ExprNode*, Expr> done(&arena);
  // Substituting in an index covers its opaque values too, so `walk` need not enter them.
  const ChangeIndex index = [&](const Index& position) { return substitute(position, with); };
  const ChangeExpr walk = [&](const Expr& node) {
    if (const auto found = done.find(node.get()); found != done.end()) return found->second;
    Expr changed = map_operands(node, walk, index);
    return done.emplace(node.get(), std::move(changed)).first->second;
  };
  return walk(expr);
}

std::vector<Symbol> symbols_of(const Expr& expr) {
  std::vector<Symbol> symbols;
  std::unordered_set<std::string> names;
  ir::visit(expr, [&](const Expr& node) {
    for (const Index& index : indices_of(node)) add_own_symbols(index, names, symbols);
  });
  return symbols;
}

Conditions implied_by(const Expr& condition, bool outcome) {
  const auto* apply = as<Apply>(condition);
  if (apply == nullptr || condition->type != Type::boolean) return {};
  const std::vector<Expr>& args = apply->args;
  if (apply->op == Op::bit_not) return implied_by(args[0], !outcome);
  if (apply->op == (outcome ? Op::bit_and : Op::bit_or)) {
    Conditions both = implied_by(args[0], outcome);
    for (const Less& known : implied_by(args[1], outcome)) both.push_back(known);
    return both;
  }
  if (args.size() != 2 || !as<IndexValue>(args[0]) || !as<IndexValue>(args[1])) return {};
  const Index& a = as<IndexValue>(args[0])->index;
  const Index& b = as<IndexValue>(args[1])->index;
  if (apply->op == Op::less) return {outcome ? Less{a, b} : Less{b, a + 1}};
  if (apply->op == Op::less_equal) return {outcome ? Less{a, b + 1} : Less{b, a}};
  if (apply->op == (outcome ? Op::equal : Op::not_equal)) return {{a, b + 1}, {b, a + 1}};
  // `a != b` becomes a strict inequality if `a >= b` or `a <= b` is known: for an axis i, `i != 0`
  // gives `0 < i`.
  if (proves({b, a + 1})) return {{b, a}};
  if (proves({a, b + 1})) return {{a, b}};
  return {};
}

}  // namespace tw::ir
