// Helpers that traverse, query and rewrite a tile program.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "dsl/transforms/editing.h"
#include "schedules/overloaded.h"
#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Calls whichever of the functions `cases` accepts the kind of operation that `op` holds.
template <class AnOp, class... Cases>
decltype(auto) match(AnOp& op, Cases... cases) {
  using Variant = std::conditional_t<std::is_const_v<AnOp>, const Op::variant, Op::variant>;
  return std::visit(sched::Overloaded<Cases...>{cases...}, static_cast<Variant&>(op));
}

[[nodiscard]] std::vector<Block*> blocks_in(Op& op);
[[nodiscard]] std::vector<const Block*> blocks_in(const Op& op);

/// Visits every operation in program order, a loop or branch before the operations inside it.
void for_each_op(Block& block, const std::function<void(Op&)>& see);
void for_each_op(const Block& block, const std::function<void(const Op&)>& see);
/// Visits every Block, the innermost first, so `change` may insert and remove operations.
void for_each_block(Block& block, const std::function<void(Block&)>& change);

/// Whether `op`, or an operation inside it, passes `test`.
[[nodiscard]] bool any_within(const Op& op, const std::function<bool(const Op&)>& test);
[[nodiscard]] bool any_within(const Block& block, const std::function<bool(const Op&)>& test);
template <class Kind>
[[nodiscard]] bool contains(const Op& op) {
  return any_within(op, [](const Op& inner) { return std::holds_alternative<Kind>(inner); });
}
[[nodiscard]] bool is_sync(const Op& op, Sync::Kind kind);
/// The Multiply of `op`, if it is one that runs asynchronously, as wgmma does. Otherwise null.
[[nodiscard]] const Multiply* asynchronous(const Op& op);

/// If operation `n` of `block` is a Multiply that `is_quantised`, or one of the operations that
/// lead up to such a Multiply, returns the position of the first of those.
[[nodiscard]] std::optional<std::size_t> start_of_unpacking(const Block& block, std::size_t n);

/// The iteration space of `op`, or null if it has none, as a Loop or a Sync does not.
[[nodiscard]] Domain* domain_of(Op& op);

/// Applies `change` to every expression and index of `op`, but not to those of nested operations.
/// An index is wrapped in an IndexValue for the call.
void change_exprs(Op& op, const std::function<Expr(const Expr&)>& change);
/// Substitutes symbols in `op` and in all operations nested in it.
void substitute(Op& op, const ir::Substitution& with);

/// The values of the variable of `loop`, and of the Lets in its body, in the iteration `when`.
[[nodiscard]] ir::Substitution values_at(const Loop& loop, const Index& when);

/// Whether `op`, or an operation inside it, uses one of `symbols`.
[[nodiscard]] bool mentions(const Op& op, const Symbols& symbols);

/// The reads of register tiles in `op`, not counting nested operations.
[[nodiscard]] std::vector<Expr> register_reads(const Op& op);

/// The tiles and buffers that an operation reads and writes, nested operations included.
struct Effects {
  std::set<std::string> reads;
  std::set<std::string> writes;

  [[nodiscard]] bool touches(const std::string& name) const {
    return reads.contains(name) || writes.contains(name);
  }
};
[[nodiscard]] Effects effects_of(const Op& op);
[[nodiscard]] Effects effects_of(const Block& block);

/// The index that an IndexValue or an i64 constant stands for.
[[nodiscard]] std::optional<Index> as_index(const Expr& value);
using ir::is_zero;

/// Applies `op` to float32 values. The result is a float32, or a boolean for `less`.
[[nodiscard]] Expr apply_f32(ir::Op op, const std::vector<Expr>& args);

/// The position of `access` in its buffer or shared tile, in elements and before any swizzle.
[[nodiscard]] Index offset_of(const Kernel& kernel, const Access& access);
[[nodiscard]] Type type_of(const Kernel& kernel, const std::string& memory);

/// Estimates the stride of `offset` along `dim` from its first step, in elements. Returns 0 if
/// `offset` does not depend on `dim`.
[[nodiscard]] std::int64_t distance_along(const Index& offset, const Symbol& dim);

template <class Item>
void append(std::vector<Item>& to, const std::vector<Item>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

template <class Item>
[[nodiscard]] std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  append(first, second);
  return first;
}

}  // namespace tw::tile
