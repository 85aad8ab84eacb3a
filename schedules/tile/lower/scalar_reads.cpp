#include "schedules/tile/lower/scalar_reads.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

/// A Let that is 1 if a gather's index is bad, and the Fail that reports it.
struct ScalarCheck {
  Let is_bad;
  Fail fail;
};

Symbols among(Symbols symbols, const Index& index) {
  std::erase_if(symbols, [&](const Symbol& symbol) { return !ir::uses(index, symbol.name()); });
  return symbols;
}

/// An index that is 1 where `gather` is bad, and 0 elsewhere. Returns nothing if it cannot be bad.
std::optional<Index> badness_of_one(const Expr& gather, const Symbols& dims, Conditions wanted,
                                    const Kernel& kernel) {
  const Index whole = Index::opaque(gather);
  // A condition that uses other dimensions holds at some position of those.
  std::erase_if(wanted, [&](const ir::Less& condition) {
    return std::ranges::any_of(among(dims, condition.right - condition.left),
                               [&](const Symbol& dim) { return !ir::uses(whole, dim.name()); });
  });
  Conditions inside;
  ir::visit(gather, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill) return;
    const std::vector<Index>& shape = kernel.buffers.at(read->tensor).shape;
    for (const ir::Less& bound : ir::safe_to_load(read->indices, shape)) {
      if (!ir::is_data_dependent(bound.right - bound.left)) {
        wanted.push_back(bound);
      } else if (node == gather) {
        inside.push_back(bound);
      }
    }
  });
  if (inside.empty()) return {};
  const Expr zero = ir::make_integer(Type::i32, 0);
  const Expr is_outside = ir::make_masked(inside, zero, ir::make_integer(Type::i32, 1));
  return Index::opaque(ir::make_masked(wanted, is_outside, zero));
}

bool is_check(const Op& first, const Op& second) {
  const auto* let = std::get_if<Let>(&first);
  const auto* fail = std::get_if<Fail>(&second);
  return let != nullptr && fail != nullptr && fail->when == Conditions{{0, let->variable}};
}

/// Removes the checks from `block` and from the Blocks in it, and appends them to `checks`. Keys
/// and values that are read through one page table need only one check.
void take_checks(Block& block, std::vector<ScalarCheck>& checks) {
  const auto key_of = [](const Let& let) {
    return anonymous(ir::make_index_value(let.value), let.over);
  };
  for (auto op = block.begin(); op != block.end();) {
    for (Block* inner : blocks_in(*op)) take_checks(*inner, checks);
    if (op + 1 == block.end() || !is_check(*op, op[1])) {
      ++op;
      continue;
    }
    const Let& is_bad = std::get<Let>(*op);
    const auto is_alike = [&](const ScalarCheck& other) {
      return ir::same(key_of(other.is_bad), key_of(is_bad));
    };
    if (std::ranges::none_of(checks, is_alike)) checks.push_back({is_bad, std::get<Fail>(op[1])});
    op = block.erase(op, op + 2);
  }
}

/// Extends `is_bad`, which was inside `loop`, to the iterations that `loop` runs, and to all
/// iterations of the loops in it.
void cover(Let& is_bad, const Loop& loop, Kernel& kernel) {
  Symbols inner;
  const Symbol step = Symbol::axis(kernel.names.fresh(loop.variable.name()), loop.end);
  for_each_op(loop.body, [&](const Op& op) {
    if (const auto* nested = std::get_if<Loop>(&op)) inner.push_back(nested->variable);
    if (const auto* let = std::get_if<Let>(&op)) inner.push_back(let->variable);
  });
  is_bad.value = ir::substitute(is_bad.value, values_at(loop, step));
  is_bad.over = joined(among(joined({step}, inner), is_bad.value), is_bad.over);
}

void store_nan_if(const Conditions& failed, Op& op, const Kernel& kernel) {
  for (Block* inner : blocks_in(op)) {
    for (Op& each : *inner) store_nan_if(failed, each, kernel);
  }
  auto* store = std::get_if<Store>(&op);
  if (store == nullptr || !kernel.buffers.contains(store->to.memory) ||
      !ir::is_float(store->value->type)) {
    return;
  }
  const Expr nan = ir::make_constant(store->value->type, std::numeric_limits<double>::quiet_NaN());
  store->value = ir::make_masked(failed, nan, store->value);
}

}  // namespace

Expr for_any_thread(const Expr& value, const Kernel& kernel) {
  bool is_possible = true;
  const Expr direct = ir::rewrite(value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr) return node;
    const std::string buffer = sched::buffer_name(read->tensor, read->component);
    is_possible = is_possible && kernel.buffers.contains(buffer);
    return ir::make_read(node->type, {buffer, 0, read->indices, read->fill}, node->where);
  });
  return is_possible ? direct : nullptr;
}

std::vector<std::pair<Index, Expr>> badness_of(const Expr& value, const Symbols& dims,
                                               const Conditions& wanted, const Kernel& kernel) {
  std::vector<std::pair<Index, Expr>> found;
  ir::visit(value, [&](const Expr& node) {
    if (ir::as<ir::Read>(node) == nullptr) return;
    if (const auto badness = badness_of_one(node, dims, wanted, kernel))
      found.emplace_back(*badness, node);
  });
  return found;
}

void check_gathers(const Expr& value, const Symbols& dims, const Conditions& wanted, Kernel& kernel,
                   Builder& builder) {
  for (const auto& [badness, gather] : badness_of(value, dims, wanted, kernel)) {
    const std::string name = kernel.names.fresh(ir::as<ir::Read>(gather)->tensor + "_is_bad");
    const Symbol is_bad = Symbol::size(name, {0, 1});
    builder.add(
        Let{.variable = is_bad, .value = badness, .typical = 0, .over = among(dims, badness)});
    builder.add(Fail{.when = {{0, is_bad}}, .message = bad_index_message(gather)});
  }
}

void lift_checks(Block& one_tile, Kernel& kernel) {
  Block lifted;
  Index failures;
  for (Op& op : one_tile) {
    if (auto* loop = std::get_if<Loop>(&op)) {
      std::vector<ScalarCheck> checks;
      take_checks(loop->body, checks);
      for (auto& [is_bad, fail] : checks) {
        cover(is_bad, *loop, kernel);
        failures = failures + is_bad.variable;
        append(lifted, {is_bad, fail});
      }
    } else if (!lifted.empty() && is_check(lifted.back(), op)) {
      failures = failures + std::get<Let>(lifted.back()).variable;
    }
    if (failures != 0) store_nan_if({{0, failures}}, op, kernel);
    lifted.push_back(std::move(op));
  }
  one_tile = std::move(lifted);
}

}  // namespace tw::tile
