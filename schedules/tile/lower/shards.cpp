#include "schedules/tile/lower/shards.h"

#include <ranges>
#include <utility>

#include "schedules/analysis/shards.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

using BuffersByName = std::map<std::string, sched::Buffer>;

/// The shape of `whole` with the padding of its rows. A shard that overhangs a row writes into the
/// padding, since a sector that is only partly written must first be read from DRAM.
std::vector<Index> writable_shape(const ir::Program& program, const sched::Buffer& whole) {
  std::vector<Index> shape = whole.shape;
  if (!whole.is_padded) return shape;
  const std::vector<int>& order = ir::find_definition(program, whole.name)->storage_order;
  shape[order.back()] = whole.strides[order.end()[-2]];
  return shape;
}

/// Moves `access` outwards until it names a Func that is not a shard.
void move_to_whole(const sched::Scheduled& scheduled, const BuffersByName& buffers,
                   Access& access) {
  while (scheduled.shards.contains(access.memory)) {
    const auto& [whole, indices] = scheduled.shards.at(access.memory);
    const Symbols& axes = ir::find_definition(scheduled.program, access.memory)->axes;
    ir::Substitution at;
    for (std::size_t d = 0; d < axes.size(); ++d) at[axes[d].name()] = access.indices[d];
    const Conditions inside =
        ir::unproved_bounds(indices, writable_shape(scheduled.program, buffers.at(whole)));
    append(access.mask, ir::substitute(inside, at));
    access.memory = whole;
    access.indices = indices;
    for (Index& index : access.indices) index = ir::substitute(index, at);
  }
}

/// `value`, which reads buffers directly, with its reads of shards moved to their wholes.
Expr reading_wholes(const sched::Scheduled& scheduled, const BuffersByName& buffers,
                    const Expr& value) {
  return ir::rewrite(value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || !scheduled.shards.contains(read->tensor)) return node;
    Access from{read->tensor, read->indices,
                ir::unproved_bounds(read->indices, buffers.at(read->tensor).shape)};
    move_to_whole(scheduled, buffers, from);
    return ir::make_masked(from.mask, ir::make_read(node->type, {from.memory, 0, from.indices}),
                           read->fill ? read->fill : ir::make_constant(node->type, 0));
  });
}

/// Shortens `whole` to end where `shard` does. A mask that keeps an access inside the shard is then
/// a bound of the buffer, which TMA applies by itself.
void end_with_shard(const sched::Scheduled& scheduled, const BuffersByName& buffers,
                    const sched::Buffer& shard, sched::Buffer& whole) {
  Access last{shard.name};
  for (const Index& extent : shard.shape) last.indices.push_back(extent - 1);
  move_to_whole(scheduled, buffers, last);
  for (std::size_t d = 0; d < whole.shape.size(); ++d) {
    const std::optional<std::int64_t> index = last.indices[d].constant();
    if (index >= 0 && ir::proves({*index, whole.shape[d]})) whole.shape[d] = *index + 1;
  }
}

}  // namespace

void add_shard_views(const sched::Scheduled& scheduled, BuffersByName& buffers) {
  // A whole is defined after its shards, so its own view is there when they need it.
  for (const ir::Definition& func : std::views::reverse(scheduled.program.definitions)) {
    const auto shard = scheduled.shards.find(func.name);
    if (shard == scheduled.shards.end()) continue;
    const sched::Buffer& whole = buffers.at(shard->second.whole);
    Index offset;
    for (std::size_t d = 0; d < whole.strides.size(); ++d) {
      offset = offset + shard->second.indices[d] * whole.strides[d];
    }
    sched::Buffer view{func.name, whole.role, whole.type};
    view.elements = whole.elements;
    for (const Symbol& axis : func.axes) {
      view.shape.push_back(axis.extent());
      view.strides.push_back(ir::stride_along(offset, axis).value());
    }
    buffers.emplace(func.name, std::move(view));
  }
}

void access_wholes(const sched::Scheduled& scheduled, const BuffersByName& buffers,
                   Kernel& kernel) {
  for (const auto& [name, buffer] : std::exchange(kernel.buffers, {})) {
    sched::Buffer whole = buffers.at(sched::with_wholes(scheduled, name).back());
    const bool is_alone = !kernel.buffers.contains(whole.name);
    if (is_alone && whole.name != name) end_with_shard(scheduled, buffers, buffer, whole);
    // What follows a shard's row may belong to another shard.
    if (!is_alone || whole.name != name) whole.is_padded = false;
    kernel.buffers.insert_or_assign(whole.name, whole);
  }
  for_each_op(kernel.body, [&](Op& op) {
    if (auto* copy = std::get_if<Copy>(&op)) move_to_whole(scheduled, buffers, copy->from);
    if (std::holds_alternative<Let>(op)) {
      change_exprs(op,
                   [&](const Expr& value) { return reading_wholes(scheduled, buffers, value); });
    }
    if (auto* store = std::get_if<Store>(&op)) move_to_whole(scheduled, buffers, store->to);
  });
}

}  // namespace tw::tile
