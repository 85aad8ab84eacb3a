#include "schedules/tile/ir/walk.h"

#include <algorithm>

namespace tw::tile {
namespace {

template <class ABlock, class AnOp>
std::vector<ABlock*> inner_blocks(AnOp& op) {
  if (auto* loop = std::get_if<Loop>(&op)) return {&loop->body};
  if (auto* branch = std::get_if<If>(&op)) {
    if (branch->otherwise.empty()) return {&branch->body};
    return {&branch->body, &branch->otherwise};
  }
  if (auto* stage = std::get_if<Stage>(&op)) return {&stage->body};
  if (auto* roles = std::get_if<Roles>(&op)) return {&roles->producer, &roles->consumer};
  return {};
}

struct Changer {
  const std::function<Expr(const Expr&)>& change;

  void operator()(Expr& expr) const { expr = change(expr); }
  void operator()(Index& index) const { index = *as_index(change(ir::make_index_value(index))); }
  void operator()(ir::Less& condition) const { all(condition.left, condition.right); }
  void operator()(Access& access) const { all(access.indices, access.mask); }
  template <class Item>
  void operator()(std::vector<Item>& items) const {
    for (Item& item : items) (*this)(item);
  }
  template <class... Parts>
  void all(Parts&... parts) const {
    ((*this)(parts), ...);
  }
};

void add_own_effects(const Op& op, Effects& effects) {
  for (const Expr& read : register_reads(op)) effects.reads.insert(ir::as<ir::Read>(read)->tensor);
  const auto update = [&](const std::vector<std::string>& tiles) {
    effects.reads.insert(tiles.begin(), tiles.end());
    effects.writes.insert(tiles.begin(), tiles.end());
  };
  match(
      op,
      [&](const Copy& copy) {
        effects.reads.insert(copy.from.memory);
        effects.writes.insert(copy.to);
      },
      [&](const Map& map) { effects.writes.insert(map.to); },
      [&](const Reduce& reduce) { update(reduce.into); },
      [&](const Merge& merge) { update(merge.tiles); },
      [&](const Scan& scan) {
        effects.writes.insert(scan.into.begin(), scan.into.end());
        update(scan.carries);
        if (scan.lookback) update({scan.lookback->buffer});
      },
      [&](const Ticket& ticket) { update({ticket.buffer}); },
      [&](const Multiply& multiply) {
        effects.reads.insert({multiply.a.tile, multiply.b.tile});
        effects.writes.insert(multiply.into);
        if (!multiply.overwrites) effects.reads.insert(multiply.into);
      },
      [&](const Store& store) { effects.writes.insert(store.to.memory); },
      [&](const Fail& fail) {
        if (!fail.clears.empty()) effects.writes.insert(fail.clears);
      },
      [](const auto&) {});
}

}  // namespace

std::vector<Block*> blocks_in(Op& op) { return inner_blocks<Block>(op); }

std::vector<const Block*> blocks_in(const Op& op) { return inner_blocks<const Block>(op); }

void for_each_op(Block& block, const std::function<void(Op&)>& see) {
  for (Op& op : block) {
    see(op);
    for (Block* inner : blocks_in(op)) for_each_op(*inner, see);
  }
}

void for_each_op(const Block& block, const std::function<void(const Op&)>& see) {
  for (const Op& op : block) {
    see(op);
    for (const Block* inner : blocks_in(op)) for_each_op(*inner, see);
  }
}

void for_each_block(Block& block, const std::function<void(Block&)>& change) {
  for (Op& op : block) {
    for (Block* inner : blocks_in(op)) for_each_block(*inner, change);
  }
  change(block);
}

bool any_within(const Op& op, const std::function<bool(const Op&)>& test) {
  bool found = test(op);
  for (const Block* inner : blocks_in(op)) {
    for_each_op(*inner, [&](const Op& each) { found = found || test(each); });
  }
  return found;
}

bool any_within(const Block& block, const std::function<bool(const Op&)>& test) {
  return std::ranges::any_of(block, [&](const Op& op) { return any_within(op, test); });
}

bool is_sync(const Op& op, Sync::Kind kind) {
  const auto* sync = std::get_if<Sync>(&op);
  return sync != nullptr && sync->kind == kind;
}

const Multiply* asynchronous(const Op& op) {
  const auto* multiply = std::get_if<Multiply>(&op);
  return multiply != nullptr && multiply->shape.instruction->asynchronous ? multiply : nullptr;
}

std::optional<std::size_t> start_of_unpacking(const Block& block, std::size_t n) {
  const auto prepares = [](const Op& op) {
    return std::holds_alternative<Copy>(op) || std::holds_alternative<Map>(op) ||
           std::holds_alternative<Fail>(op);
  };
  std::size_t last = n;
  while (last + 1 < block.size() && prepares(block[last])) ++last;
  const auto* multiply = std::get_if<Multiply>(&block[last]);
  if (multiply == nullptr || !multiply->is_quantised) return {};
  while (n > 0 && prepares(block[n - 1])) --n;
  return n;
}

Domain* domain_of(Op& op) {
  return match(op, [](auto& kind) -> Domain* {
    if constexpr (requires { kind.domain; }) return &kind.domain;
    return nullptr;
  });
}

void change_exprs(Op& op, const std::function<Expr(const Expr&)>& change) {
  const Changer changer{change};
  match(
      op, [&](Copy& copy) { changer(copy.from); },
      [&](Prefetch& prefetch) { changer(prefetch.from); }, [&](Map& map) { changer(map.value); },
      [&](Reduce& reduce) { changer.all(reduce.values, reduce.mask); },
      [&](Scan& scan) {
        changer.all(scan.values, scan.mask);
        if (auto& back = scan.lookback) changer.all(back->row, back->mask, back->tile, back->tiles);
      },
      [&](Store& store) { changer.all(store.to, store.value); },
      [&](Fail& fail) { changer(fail.when); },
      [&](Loop& loop) { changer.all(loop.begin, loop.end); }, [&](Let& let) { changer(let.value); },
      [&](Count& count) { changer(count.value); }, [&](If& branch) { changer(branch.when); },
      [&](UseSlot& use) { changer(use.slot); }, [&](Sync& sync) { changer(sync.value); },
      [](auto&) {});
}

void substitute(Op& op, const ir::Substitution& with) {
  change_exprs(op, [&](const Expr& expr) { return ir::substitute(expr, with); });
  for (Block* inner : blocks_in(op)) {
    for (Op& each : *inner) substitute(each, with);
  }
}

ir::Substitution values_at(const Loop& loop, const Index& when) {
  ir::Substitution values = {{loop.variable.name(), when}};
  for (const Op& op : loop.body) {
    if (const auto* let = std::get_if<Let>(&op)) {
      values[let->variable.name()] = ir::substitute(let->value, values);
    }
  }
  return values;
}

bool mentions(const Op& op, const Symbols& symbols) {
  bool found = false;
  Block copy = {op};
  for_each_op(copy, [&](Op& each) {
    change_exprs(each, [&](const Expr& expr) {
      for (const Symbol& symbol : ir::symbols_of(expr))
        found = found || position_of(symbols, symbol.name()) >= 0;
      return expr;
    });
  });
  return found;
}

std::vector<Expr> register_reads(const Op& op) {
  std::vector<Expr> reads;
  if (!blocks_in(op).empty()) return reads;
  Op copy = op;
  change_exprs(copy, [&](const Expr& expr) {
    ir::visit(expr, [&](const Expr& node) {
      if (ir::as<ir::Read>(node) != nullptr) reads.push_back(node);
    });
    return expr;
  });
  return reads;
}

Effects effects_of(const Op& op) {
  Effects effects;
  add_own_effects(op, effects);
  for (const Block* inner : blocks_in(op)) {
    for_each_op(*inner, [&](const Op& each) { add_own_effects(each, effects); });
  }
  return effects;
}

Effects effects_of(const Block& block) {
  Effects effects;
  for_each_op(block, [&](const Op& op) { add_own_effects(op, effects); });
  return effects;
}

std::optional<Index> as_index(const Expr& value) {
  if (const auto* index = ir::as<ir::IndexValue>(value)) return index->index;
  const auto* constant = ir::as<ir::Constant>(value);
  if (constant != nullptr && value->type == Type::i64) return constant->integer;
  return {};
}

Expr apply_f32(ir::Op op, const std::vector<Expr>& args) {
  return ir::make_apply(op == ir::Op::less ? Type::boolean : Type::f32, op, args);
}

Index offset_of(const Kernel& kernel, const Access& access) {
  if (const auto tile = kernel.tiles.find(access.memory); tile != kernel.tiles.end()) {
    // An access stays within the tile or is masked, so a dimension's last digit never wraps.
    const Layout& layout = *tile->second.layout;
    Index offset;
    for (int below = 1; const Digit& digit : layout.offset) {
      const Index value = access.indices[digit.dim] / digit.stride;
      const bool is_last = digit.size * digit.stride == coverage(layout, digit.dim);
      if (digit.size > 1) offset = offset + (is_last ? value : value % digit.size) * below;
      below *= digit.size;
    }
    return offset;
  }
  const sched::Buffer& buffer = kernel.buffers.at(access.memory);
  Index offset;
  for (std::size_t d = 0; d < access.indices.size(); ++d) {
    offset = offset + access.indices[d] * buffer.strides[d];
  }
  return offset;
}

Type type_of(const Kernel& kernel, const std::string& memory) {
  const auto tile = kernel.tiles.find(memory);
  return tile != kernel.tiles.end() ? tile->second.type : kernel.buffers.at(memory).type;
}

std::int64_t distance_along(const Index& offset, const Symbol& dim) {
  if (!ir::uses(offset, dim.name())) return 0;
  ir::Substitution origin;
  for (const Symbol& symbol : ir::symbols_of(offset)) {
    if (symbol.is_axis()) origin[symbol.name()] = 0;
  }
  ir::Substitution next = origin;
  next[dim.name()] = 1;
  const ir::Range step =
      ir::range_of(ir::substitute(offset, next) - ir::substitute(offset, origin));
  return std::max<std::int64_t>({1, step.max, -step.min});
}

}  // namespace tw::tile
