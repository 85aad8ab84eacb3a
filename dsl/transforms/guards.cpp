#include "dsl/transforms/guards.h"

#include <algorithm>
#include <unordered_set>

#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

/// Applies `change` to each index from data of the reads in `value` that `chosen` selects.
Expr with_gather_indices(const Expr& value, const std::function<bool(const Expr&)>& chosen,
                         const std::function<Index(const Index&)>& change) {
  return rewrite(value, [&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr || std::ranges::none_of(read->indices, is_data_dependent) || !chosen(node))
      return node;
    Read changed = *read;
    for (Index& index : changed.indices) {
      if (is_data_dependent(index)) index = change(index);
    }
    return make_read(node->type, changed, node->where);
  });
}

}  // namespace

Expr with_guards(const Expr& value, const Expr& condition) {
  std::unordered_set<Expr, ExprHash, ExprSame> in_condition;
  ir::visit(condition, [&](const Expr& node) { in_condition.insert(node); });
  return with_gather_indices(
      value,
      [&](const Expr& node) { return !as<Read>(node)->fill && !in_condition.contains(node); },
      [&](const Index& index) {
        return Index::opaque(
            make_apply(Type::i64, Op::select,
                       {condition, make_index_value(index), make_integer(Type::i64, 0)}));
      });
}

const Apply* as_guard(const Index& index) {
  if (index.terms().size() != 1) return nullptr;
  const Atom& atom = index.terms().front().factors.front();
  const Apply* select = atom.value ? as(atom.value, Op::select) : nullptr;
  return select != nullptr && is_zero(select->args[2]) && index == index_of(atom) ? select
                                                                                  : nullptr;
}

Expr assuming(const Expr& value, const Expr& condition) {
  return rewrite(value, [&](const Expr& node) {
    const Apply* select = as(node, Op::select);
    return select != nullptr && same(select->args[0], condition) ? select->args[1] : node;
  });
}

Expr without_guards(const Expr& value) {
  return with_gather_indices(
      value, [](const Expr& /*node*/) { return true; },
      [](Index index) {
        while (const Apply* guard = as_guard(index)) index = Index::opaque(guard->args[1]);
        return index;
      });
}

}  // namespace tw::ir
