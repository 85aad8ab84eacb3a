#include "schedules/tile/lower/grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/cumulative.h"
#include "schedules/tile/lower/masks.h"

namespace tw::tile {
namespace {

constexpr int kMaxThreads = 1024;

/// The number of threads that gpu_threads and warps ask for in `nest`, or 0 if neither is used.
std::int64_t threads_asked(const Nest& nest, const Kernel& kernel) {
  std::int64_t threads = 1;
  std::int64_t warps = 1;
  bool asked = false;
  for (const Symbol& dim : joined(nest.iteration.dims, nest.iteration.reduced)) {
    const Constraint& constraint = kernel.constraints.at(dim.name());
    threads *= std::max(constraint.threads, 1);
    warps *= std::max(constraint.warps, 1);
    asked = asked || constraint.threads != 0 || constraint.warps != 0;
  }
  return asked ? std::lcm(threads, std::int64_t{kWarpSize}) * warps : 0;
}

int threads_by_size(const std::vector<Nest>& nests, int cluster) {
  std::int64_t sums = 0;
  std::int64_t points = 1;
  for (const Nest& nest : nests) {
    const std::int64_t kept = elements_of(nest.iteration.dims);
    if (nest.product) sums = std::max(sums, kept);
    points = std::max(points, std::max(kept, elements_of(nest.iteration.reduced)) / cluster);
    if (!nest.product && nest.staged.empty()) {
      points = std::max(points, kept * elements_of(nest.iteration.reduced) / cluster);
    }
  }
  if (sums != 0) return sums <= 64 * 128 ? 128 : 256;
  const auto for_each = [&](std::int64_t share) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(
        std::min<std::int64_t>((points + share - 1) / share, kMaxThreads))));
  };
  return std::max(std::clamp(for_each(16), kWarpSize, 256), for_each(64));
}

void choose_cluster(const std::vector<Nest>& nests, const Nest& root, Kernel& kernel) {
  int spans = 0;
  for (const Level& block : root.iteration.blocks) {
    if (block.leaf->cluster <= 1) continue;
    kernel.cluster = block.leaf->cluster;
    kernel.cluster_axis = block.variable;
    ++spans;
  }
  for (const Nest& nest : nests) {
    int in_nest = spans;
    for (const Symbol& dim : joined(nest.iteration.dims, nest.iteration.reduced)) {
      const int blocks = kernel.constraints.at(dim.name()).cluster;
      if (blocks <= 1) continue;
      in_nest +=
          (kernel.cluster == 1 || kernel.cluster == blocks) && !kernel.specialization ? 1 : 2;
      kernel.cluster = blocks;
    }
    if (in_nest > 1) {
      const Nest& blamed = spans > 1 ? root : nest;
      throw ScheduleError(
          fmt::format("{}.cluster: a kernel has one cluster, of one size. It lies along one block "
                      "index, or without warp_specialize along one tile dimension of each Func.",
                      blamed.name()),
          blamed.schedule->where);
    }
  }
}

/// Grouped tile order (block swizzling): maps a tile's number to its row and column so that `group`
/// rows are walked together, column by column. Blocks that run at the same time then find each
/// other's operands in the L2 cache.
std::array<Index, 2> grouped(const Index& tile, const Index& rows, const Index& columns, int group,
                             Block& lets, Kernel& kernel) {
  const Index first = tile / (group * columns) * group;
  const Index within = tile % (group * columns);
  Index height = group;
  if (ir::known_factor(rows) % group != 0) {
    const Symbol last = Symbol::size(kernel.names.fresh("group_height"), {1, group});
    lets.emplace_back(Let{last, min(height, rows - first)});
    height = last;
  }
  return {first + within % height, within / height};
}

/// Orders positions as n - 1, 0, n - 2, 1, ... If the work grows linearly with the position, as in
/// causal attention, every consecutive pair then has the same total work.
Index from_both_ends(const Index& position, const Index& extent) {
  const Index odd = position % 2;
  return odd * (position / 2) + (1 - odd) * (extent - 1 - position / 2);
}

bool is_uneven(Trend trend) { return trend != Trend::even; }

/// Where a mask makes the work uneven along some block indices, the order of the tiles balances it.
/// A persistent kernel pairs each tile with its mirror image, and any other starts with the
/// longest.
Block define_block_indices(const Nest& root, const std::vector<Index>& extents, Index tile,
                           const std::vector<Trend>& trends, Kernel& kernel) {
  Block lets;
  const std::optional<sched::Persistence>& persistence = root.schedule->persistence;
  const std::size_t rank = extents.size();
  const int group = persistence && rank >= 2 ? persistence->group : 1;
  std::size_t mirrored = rank;  // The first of the block indices that are mirrored.
  if (persistence) mirrored = std::ranges::find_if(trends, is_uneven) - trends.begin();
  if (group > 1 && mirrored == rank - 1) --mirrored;
  Index span = 1;
  for (std::size_t n = mirrored; n < rank; ++n) span = span * extents[n];
  const Index beyond = tile / span;
  if (mirrored < rank) tile = from_both_ends(mirrored == 0 ? tile : tile % span, span);

  std::vector<Index> values(rank);
  std::size_t left = rank;
  if (group > 1) {
    left -= 2;
    const Index plane = extents[left] * extents[left + 1];
    const auto [row, column] =
        grouped(tile % plane, extents[left], extents[left + 1], group, lets, kernel);
    values[left] = row;
    values[left + 1] = column;
    tile = tile / plane;
  }
  while (left-- > 0) {
    if (left + 1 == mirrored && mirrored < rank) tile = beyond;
    values[left] = left == 0 || left == mirrored ? tile : tile % extents[left];
    tile = tile / extents[left];
    if (!persistence && trends[left] == Trend::grows)
      values[left] = extents[left] - 1 - values[left];
  }
  for (std::size_t n = 0; n < values.size(); ++n) {
    const Symbol& index = root.iteration.blocks[n].variable;
    lets.emplace_back(Let{index, index == kernel.cluster_axis
                                     ? values[n] * kernel.cluster + rank_symbol(kernel)
                                     : values[n]});
  }
  return lets;
}

}  // namespace

void choose_team(const std::vector<Nest>& nests, const Nest& root, Kernel& kernel) {
  kernel.specialization = root.schedule->specialization;
  choose_cluster(nests, root, kernel);
  std::int64_t asked = 0;
  for (const Nest& nest : nests) {
    const std::int64_t threads = threads_asked(nest, kernel);
    if (threads != 0) asked = std::lcm(std::max<std::int64_t>(asked, 1), threads);
  }
  if (asked > kMaxThreads) {
    throw ScheduleError(
        fmt::format("{}: gpu_threads and warps ask for {} threads a block, in whole warps, but {} "
                    "allows {}.\nAsk for fewer; each thread then takes several elements.",
                    root.name(), asked, kernel.target.architecture, kMaxThreads),
        kernel.where);
  }
  if (!kernel.specialization) {
    kernel.team = asked != 0 ? static_cast<int>(asked)
                             : threads_by_size(nests, kernel.cluster_axis ? 1 : kernel.cluster);
    return;
  }
  const sched::WarpSpecialization& roles = *kernel.specialization;
  kernel.team = kWarpgroupSize * (roles.pingpong ? 1 : roles.consumers);
  if (roles.pingpong && !root.schedule->persistence) {
    throw ScheduleError(fmt::format("{0}.warp_specialize: with pingpong, consumers take a block's "
                                    "tiles in turn, but a block has one.\nAdd {0}.persistent().",
                                    root.name()),
                        roles.where);
  }
  if (asked != 0 && kernel.team % asked != 0) {
    throw ScheduleError(fmt::format("{}.warp_specialize puts {} threads on a tile, but gpu_threads "
                                    "and warps ask for {}.\nChange the number of consumers.",
                                    root.name(), kernel.team, asked),
                        roles.where);
  }
}

void spread_over_blocks(const std::vector<Nest>& nests, const Nest& root, const Block& one_tile,
                        Kernel& kernel) {
  std::vector<Index> extents;
  std::vector<Trend> trends;
  kernel.work = 1;
  for (const Level& block : root.iteration.blocks) {
    const int together = block.variable == kernel.cluster_axis ? kernel.cluster : 1;
    extents.push_back(block.variable.extent() / together);
    trends.push_back(trend_along(block.variable, one_tile));
    // The blocks of a chained scan must start in the order of the scan.
    if (const ScanWalk* walk = walk_along(nests, block.variable))
      trends.back() = walk->reverse ? Trend::grows : Trend::even;
    kernel.work = kernel.work * extents.back();
  }
  if (kernel.work == 0) return;
  if (const std::optional<Ticket> ticket = ticket_for(nests, kernel)) {
    const Block indices = define_block_indices(root, extents, ticket->variable, trends, kernel);
    kernel.body = joined(joined({*ticket}, indices), one_tile);
    return;
  }

  const Symbol tile = root.schedule->persistence
                          ? Symbol::axis(kernel.names.fresh("tile"), kernel.work)
                          : block_symbol(kernel);
  const Block work = joined(define_block_indices(root, extents, tile, trends, kernel), one_tile);
  if (!root.schedule->persistence) {
    kernel.body = work;
    return;
  }
  const Symbol turn = Symbol::axis(kernel.names.fresh("turn"), kernel.work);
  const Symbol turns =
      Symbol::size(kernel.names.fresh("turns"), {0, ir::range_of(kernel.work).max});
  kernel.turn = turn;
  // Where tiles differ in work, a block takes two at a time: see from_both_ends.
  const int run = std::ranges::any_of(trends, is_uneven) ? 2 : 1;
  const Index block = block_symbol(kernel);
  const Index later_runs = (ceil_div(kernel.work, run) - 1 - block) / blocks_symbol();
  const Index last_run = ir::known_factor(kernel.work) % run == 0
                             ? run
                             : min(run, kernel.work - run * (block + later_runs * blocks_symbol()));
  const Index number = run * (block + Index(turn) / run * blocks_symbol()) + Index(turn) % run;
  kernel.body = {Let{turns, run * later_runs + last_run},
                 Loop{.variable = turn, .end = turns, .body = joined({Let{tile, number}}, work)}};
}

}  // namespace tw::tile
