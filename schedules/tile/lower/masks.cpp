#include "schedules/tile/lower/masks.h"

#include <algorithm>

#include "schedules/analysis/masks.h"
#include "schedules/tile/ir/margin.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/staging.h"

namespace tw::tile {
namespace {

/// Rewrites `index` so that any thread can evaluate it with no tile: it reads only global buffers,
/// at positions clamped into range. Returns nothing if that is impossible.
std::optional<Index> for_any_thread(const Index& index, const Kernel& kernel) {
  bool possible = true;
  const Expr safe = ir::rewrite(ir::make_index_value(index), [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr) return node;
    const auto buffer = kernel.buffers.find(sched::buffer_name(read->tensor, read->component));
    if (buffer == kernel.buffers.end() || read->fill ||
        std::ranges::any_of(read->indices, ir::is_data_dependent)) {
      possible = false;
      return node;
    }
    ir::Read inside{.tensor = buffer->first, .indices = read->indices};
    for (std::size_t d = 0; d < inside.indices.size(); ++d) {
      inside.indices[d] = min(max(inside.indices[d], 0), buffer->second.shape[d] - 1);
    }
    return ir::make_read(node->type, inside);
  });
  return possible ? as_index(safe) : std::nullopt;
}

/// Rewrites the cluster's block index as its first block plus $rank. Bounds that let $rank vary
/// then hold for all blocks of the cluster.
ir::Less across_cluster(const ir::Less& condition, const Kernel& kernel) {
  if (!kernel.cluster_axis) return condition;
  const Index first = Index(*kernel.cluster_axis) / kernel.cluster * kernel.cluster;
  return ir::substitute(condition, {{kernel.cluster_axis->name(), first + rank_symbol(kernel)}});
}

/// Whether the bounds of a loop may follow a mask.
bool can_skip(const Level& loop) {
  return loop.leaf->reduces && !loop.leaf->unrolled && loop.variable.extent() != 1;
}

/// The iterations from `first` up to `end`, which may be less than `first`.
struct Span {
  Index first;
  Index end;
};

/// The iterations of the loop at `level` that `nest` has to run. In all others, one of its `live`
/// conditions fails on the whole tile.
Span live_span(const Nest& nest, std::size_t level, const Kernel& kernel) {
  const std::vector<Level>& loops = nest.iteration.loops;
  const Symbol& variable = loops[level].variable;
  const bool is_outermost = std::none_of(loops.data(), &loops[level], can_skip);
  const Symbols fixed = scope_at(nest, static_cast<int>(level) + 1);
  const auto varies = [&](const Symbol& symbol) {
    return symbol.is_axis() && position_of(fixed, symbol.name()) < 0;
  };
  Index first = 0;
  Index end = variable.extent();
  for (const ir::Less& condition : nest.live) {
    const auto margin = margin_of(across_cluster(condition, kernel), varies);
    const auto best = margin ? for_any_thread(margin->max, kernel) : std::nullopt;
    const auto stride = best ? ir::stride_along(*best, variable) : std::nullopt;
    if (!stride || !stride->constant()) continue;
    const std::int64_t slope = *stride->constant();
    const Index rest = *best - *stride * variable;
    if (slope < 0) end = min(end, rest / -slope + 1);
    if (slope > 0) first = max(first, ceil_div(-rest, slope));
    if (slope == 0 && is_outermost) end = min(end, min(max(rest + 1, 0), 1) * variable.extent());
  }
  return {min(first, variable.extent()), end};
}

}  // namespace

Conditions live_conditions(const sched::Scheduled& scheduled,
                           const std::vector<const ir::Definition*>& members, const Nest& nest) {
  Conditions live;
  for (const ir::Less& test : sched::live_conditions(scheduled, *nest.definition, members)) {
    const Expr slack = inline_all(scheduled, ir::make_index_value(test.right - test.left));
    live.push_back({0, *as_index(ir::substitute(slack, nest.iteration.axes))});
  }
  return live;
}

void skip_dead_tiles(Loop& loop, const std::vector<const Nest*>& group, std::size_t level,
                     Kernel& kernel, Builder& builder) {
  // Under pingpong, each consumer computes its ring position from the other's number of steps, so
  // that number must be the same for every tile.
  if (kernel.teams() > 1 || !can_skip(group.front()->iteration.loops[level])) return;
  std::optional<Span> live;
  for (const Nest* nest : group) {
    // The leader of a rolling loop has the conditions for all of its reductions.
    if (nest->schedule->roll && nest->schedule->roll->leader != nest->name()) continue;
    const Span own = live_span(*nest, level, kernel);
    live = live ? Span{min(live->first, own.first), max(live->end, own.end)} : own;
  }
  const Symbol variable = loop.variable;
  if (!live || live->end - live->first == variable.extent()) return;
  const auto named = [&](const char* role, const Index& value) {
    const ir::Range range = ir::range_of(value);
    const Symbol name = Symbol::size(
        kernel.names.fresh(variable.name() + role),
        {std::max<std::int64_t>(range.min, 0), std::min(range.max, variable.range().max + 1)});
    builder.add(Let{name, value});
    return name;
  };
  loop.end = named("_count", max(live->end - live->first, 0));
  if (live->first == 0) return;
  loop.variable = Symbol::axis(kernel.names.fresh(variable.name() + "_step"), variable.extent());
  loop.body.insert(loop.body.begin(),
                   Let{variable, Index(named("_first", live->first)) + loop.variable});
}

Trend trend_along(const Symbol& block_index, const Block& one_tile) {
  ir::Substitution lets;
  Index iterations;
  for (const Op& op : one_tile) {
    if (const auto* let = std::get_if<Let>(&op)) lets[let->variable.name()] = let->value;
    if (const auto* loop = std::get_if<Loop>(&op))
      iterations = iterations + ir::substitute(loop->end, lets);
  }
  iterations = ir::map_opaque(
      iterations, [](const Expr& data) { return ir::make_variable(data->type, "data"); });
  if (!ir::uses(iterations, block_index.name())) return Trend::even;
  const auto most_at = [&](const Index& position) {
    return ir::range_of(ir::substitute(iterations, {{block_index.name(), position}})).max;
  };
  return most_at(block_index.extent() - 1) > most_at(0) ? Trend::grows : Trend::shrinks;
}

}  // namespace tw::tile
