#include "schedules/tile/lower/cumulative.h"

#include <algorithm>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

/// The carry of a float32 sum over more tiles than this is a float64, so that its rounding errors
/// do not pile up.
constexpr std::int64_t kMostTilesInFloat32 = 16;

/// Adds the tiles that carry the totals of `rows` through the nest's loops, and initialises them.
std::vector<std::string> add_carries(const Nest& nest, const Symbols& rows, Kernel& kernel,
                                     Builder& builder) {
  const Symbols& loops = nest.walk->loops;
  Index tiles = 1;
  for (const Symbol& loop : loops) tiles = tiles * loop.extent();
  ir::Combiner combiner = nest.definition->reduction->combiner;
  if (combiner.kind == ir::Combiner::Kind::sum && combiner.identity[0]->type == Type::f32 &&
      ir::range_of(tiles).max > kMostTilesInFloat32) {
    combiner = ir::make_combiner(combiner.kind, Type::f64);
  }
  std::vector<std::string> carries;
  for (const Expr& identity : combiner.identity) {
    carries.push_back(
        kernel.add_tile(nest.name() + "_carry", {.type = identity->type, .shape = shape_of(rows)}));
    builder.add_before(loops.front(), Map{{rows}, carries.back(), identity});
  }
  return carries;
}

Lookback lookback_of(const Nest& nest) {
  const ir::Definition& func = *nest.definition;
  const Symbol& block = *nest.walk->block;
  Lookback back{.buffer = nest.schedule->chaining->totals,
                .tile = nest.walk->reverse ? block.extent() - 1 - block : Index(block)};
  for (std::size_t d = 0; d < func.axes.size(); ++d) {
    const Index& extent = func.axes[d].extent();
    if (d == ir::cumulative_of(func)->dimension) {
      back.tiles = ceil_div(extent, nest.schedule->chaining->span);
    } else {
      back.row = back.row * extent + nest.position[d];
      append(back.mask, ir::unproved_bounds({nest.position[d]}, {extent}));
    }
  }
  return back;
}

}  // namespace

std::vector<Expr> add_scan(const Nest& nest, const std::vector<Expr>& values, Kernel& kernel,
                           Builder& builder) {
  const ScanWalk& walk = *nest.walk;
  const ir::Cumulative& cumulative = *ir::cumulative_of(*nest.definition);
  Symbols rows = nest.iteration.dims;
  std::erase_if(rows, [&](const Symbol& dim) { return position_of(walk.dims, dim.name()) >= 0; });
  Scan scan{.domain = {joined(rows, walk.dims)},
            .kept = static_cast<int>(rows.size()),
            .values = values,
            .combiner = nest.definition->reduction->combiner,
            .exclusive = cumulative.exclusive,
            .reverse = walk.reverse};
  // Positions past the end of the axis need no mask, since no earlier result depends on them.
  const ir::Less has_begun{-1, nest.position[cumulative.dimension]};
  if (!ir::proves(has_begun)) scan.mask = {has_begun};
  if (!walk.loops.empty()) scan.carries = add_carries(nest, rows, kernel, builder);
  if (walk.block) scan.lookback = lookback_of(nest);
  std::vector<Expr> results;
  for (const Expr& value : values) {
    scan.into.push_back(kernel.add_tile(
        nest.name() + "_running", {.type = value->type, .shape = shape_of(scan.domain.dims)}));
    results.push_back(read_tile(kernel, scan.into.back(), scan.domain.dims));
  }
  builder.add(std::move(scan));
  return results;
}

void reverse_loop(Loop& loop, Kernel& kernel) {
  const Symbol position = loop.variable;
  loop.variable = Symbol::axis(kernel.names.fresh(position.name() + "_step"), position.extent());
  loop.body.insert(loop.body.begin(), Let{position, position.extent() - 1 - loop.variable});
}

std::optional<Ticket> ticket_for(const std::vector<Nest>& nests, Kernel& kernel) {
  const auto chained =
      std::ranges::find_if(nests, [](const Nest& nest) { return nest.walk && nest.walk->block; });
  if (chained == nests.end()) return {};
  return Ticket{Symbol::axis(kernel.names.fresh("ticket"), kernel.work),
                chained->schedule->chaining->totals,
                kernel.add_tile("ticket_slot", {Type::i32, {1}, Space::shared})};
}

}  // namespace tw::tile
