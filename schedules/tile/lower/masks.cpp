#include "schedules/tile/lower/masks.h"

#include <algorithm>

#include "schedules/analysis/margins.h"
#include "schedules/analysis/masks.h"
#include "schedules/analysis/segments.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/scalar_reads.h"
#include "schedules/tile/lower/staging.h"

namespace tw::tile {
namespace {

using sched::LiveSpan;

/// Whether the bounds of a loop may follow a mask.
bool can_skip(const Level& loop) {
  return loop.leaf->reduces && !loop.leaf->unrolled && loop.variable.extent() != 1;
}

/// The iterations of the loop at `level` that `nest` has to run. In all others, one of `conditions`
/// fails on the whole tile, in each block of the cluster.
LiveSpan span_of(const Conditions& conditions, const Nest& nest, std::size_t level,
                 const Kernel& kernel) {
  const std::vector<Level>& loops = nest.iteration.loops;
  const Symbols fixed = scope_at(nest, static_cast<int>(level) + 1);
  sched::SpanRequest request{
      .loop = loops[level].variable,
      .is_inside =
          [&](const Symbol& it) { return it.is_axis() && position_of(fixed, it.name()) < 0; },
      .results = nest.iteration.dims,
      .may_be_ruled_out = std::none_of(loops.data(), &loops[level], can_skip)};
  ir::Substitution any_block;
  if (const std::optional<Symbol>& axis = kernel.cluster_axis) {
    request.results.push_back(Symbol::axis("$peer", kernel.cluster));
    any_block[axis->name()] =
        Index(*axis) / kernel.cluster * kernel.cluster + request.results.back();
  }
  request.wanted = ir::substitute(nest.wanted, any_block);
  return sched::live_span(ir::substitute(conditions, any_block), request);
}

/// Those of the nest's live conditions that can be evaluated before its loops, with no tile.
Conditions bounds_of(const Nest& nest, const Kernel& kernel) {
  Symbols reducing = nest.iteration.reduced;
  for (const Level& loop : nest.iteration.loops) {
    if (loop.leaf->reduces) reducing.push_back(loop.variable);
  }
  Conditions bounds;
  for (const ir::Less& condition : nest.live) {
    const auto moves = [&](const Symbol& it) { return sched::data_uses(condition.right, it); };
    const Expr slack = for_any_thread(ir::make_index_value(condition.right), kernel);
    if (slack && std::ranges::none_of(reducing, moves)) bounds.push_back({0, *as_index(slack)});
  }
  return bounds;
}

/// `span`, with Lets for its ends if they differ between the results of the tile.
LiveSpan over_tile(const LiveSpan& span, const Symbol& loop, Kernel& kernel, Builder& builder) {
  if (span.over.empty()) return span;
  const std::int64_t most = loop.range().max + 1;
  const auto greatest = [&](const char* role, const Index& value, ir::Range range) -> Index {
    if (value == 0) return 0;
    const Symbol name = Symbol::size(kernel.names.fresh(loop.name() + role), range);
    builder.add(Let{.variable = name, .value = value, .over = span.over});
    return name;
  };
  const Index first = -greatest("_lead", -span.first, {-most, 0});
  return {first, greatest("_end", span.end, {0, most})};
}

LiveSpan hull(const std::optional<LiveSpan>& a, const LiveSpan& b) {
  return a ? LiveSpan{min(a->first, b.first), max(a->end, b.end)} : b;
}

}  // namespace

void find_live_conditions(const sched::Scheduled& scheduled,
                          const std::vector<const ir::Definition*>& members, Nest& nest) {
  const ir::Definition& func = *nest.definition;
  for (const ir::Less& test : sched::live_conditions(scheduled, func, members)) {
    const Expr slack = inline_all(scheduled, ir::make_index_value(test.right - test.left));
    nest.live.push_back({0, *as_index(ir::substitute(slack, nest.iteration.axes))});
    if (!ir::is_data_dependent(nest.live.back().right))
      nest.typically_live.push_back(nest.live.back());
  }
  if (nest.live.size() == nest.typically_live.size()) return;
  for (const auto& [axis, length] :
       sched::segment_lengths(scheduled.program, func, sched::inlined_values(scheduled, func))) {
    nest.typically_live.push_back({nest.iteration.axes.at(axis), length});
  }
}

void skip_dead_tiles(Loop& loop, const std::vector<const Nest*>& group, std::size_t level,
                     Kernel& kernel, Builder& builder) {
  // Under pingpong, each consumer computes its ring position from the other's number of steps, so
  // that number must be the same for every tile.
  if (kernel.teams() > 1 || !can_skip(group.front()->iteration.loops[level])) return;
  const Symbol variable = loop.variable;
  std::optional<LiveSpan> live;
  std::optional<LiveSpan> typical;
  for (const Nest* nest : group) {
    // The leader of a rolling loop has the conditions for all of its reductions.
    if (nest->schedule->roll && nest->schedule->roll->leader != nest->name()) continue;
    const Conditions bounds = bounds_of(*nest, kernel);
    for (const ir::Less& bound : bounds) {
      check_gathers(ir::make_index_value(bound.right), nest->iteration.dims, nest->wanted, kernel,
                    builder);
    }
    live = hull(live, over_tile(span_of(bounds, *nest, level, kernel), variable, kernel, builder));
    typical = hull(typical, span_of(nest->typically_live, *nest, level, kernel));
  }
  if (!live || !typical || live->end - live->first == variable.extent()) return;
  const auto named = [&](const char* role, const Index& value, const Index& expected) {
    const ir::Range range = ir::range_of(value);
    const Symbol name = Symbol::size(
        kernel.names.fresh(variable.name() + role),
        {std::max<std::int64_t>(range.min, 0), std::min(range.max, variable.range().max + 1)});
    builder.add(Let{name, value, value == expected ? std::nullopt : std::optional(expected)});
    return name;
  };
  loop.end =
      named("_count", max(live->end - live->first, 0), max(typical->end - typical->first, 0));
  if (live->first == 0) return;
  loop.variable = Symbol::axis(kernel.names.fresh(variable.name() + "_step"), variable.extent());
  const Index first = named("_first", live->first, typical->first);
  loop.body.insert(loop.body.begin(), Let{variable, first + loop.variable});
}

Trend trend_along(const Symbol& block_index, const Block& one_tile) {
  ir::Substitution lets;
  Index iterations;
  for (const Op& op : one_tile) {
    if (const auto* let = std::get_if<Let>(&op))
      lets[let->variable.name()] = let->typical.value_or(let->value);
    if (const auto* loop = std::get_if<Loop>(&op))
      iterations = iterations + ir::substitute(loop->end, lets);
  }
  if (!ir::uses(iterations, block_index.name())) return Trend::even;
  const auto most_at = [&](const Index& position) {
    return ir::range_of(ir::substitute(iterations, {{block_index.name(), position}})).max;
  };
  return most_at(block_index.extent() - 1) > most_at(0) ? Trend::grows : Trend::shrinks;
}

}  // namespace tw::tile
