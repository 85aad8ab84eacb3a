#include "autoscheduler/gpu/chains/chains.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/chains/chain_model.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::add_steps;
using sched::inner_of;
using sched::outer_of;

constexpr std::size_t kMostChainTilings = 16;
constexpr int kPartsAtOnce = 16;
/// Without tensor cores, a block's threads form a square, and the first sum takes a few terms in
/// each loop iteration.
constexpr std::int64_t kThreadsEachWay = 16;
constexpr int kTermsAtOnce = 8;

/// Renames the kept axes of `chain` to the matching axes of `root`. Returns false unless `root`
/// reads the second sum with its axes matched one to one.
bool rename_for(const Work& root, const ir::Definition& second, Chain& chain) {
  if (root.definition == &second) return true;
  const std::vector<const ir::Read*> reads = reads_of(root.values, second.name);
  if (root.definition->reduction || reads.empty()) return false;
  std::set<std::string> used;
  const auto rename = [&](Axis& axis) {
    const auto own = std::ranges::find(second.axes, axis.name, &ir::Symbol::name);
    if (own == second.axes.end()) return true;
    const std::optional<ir::Symbol> theirs =
        reads.front()->indices[own - second.axes.begin()].symbol();
    if (theirs) axis.name = theirs->name();
    return theirs && used.insert(axis.name).second;
  };
  return std::ranges::all_of(chain.batch, rename) && rename(chain.row) && rename(chain.column) &&
         std::ranges::all_of(kept_axes(root), [&](const Axis& axis) {
           return axis.most == 1 || has_axis(chain.batch, axis.name) ||
                  axis.name == chain.row.name || axis.name == chain.column.name;
         });
}

/// The kernel's root Func, and the chain in terms of the axes that the root has after `reshaping`.
struct Root {
  std::string func;
  Chain chain;
  sched::Steps reshaping;
};

/// Makes `last` the kernel's root, if its axes match the second sum's. One axis of `last` may
/// combine the columns with another axis, as when heads are concatenated; that axis is then split.
std::optional<Root> as_root(const sched::Scheduled& scheduled, const std::string& last,
                            const Chain& own) {
  const ir::Program& program = scheduled.program;
  const ir::Definition& second = *ir::find_definition(program, own.second);
  const Work work = work_of(scheduled, *ir::find_definition(program, last));
  if (Chain chain = own; rename_for(work, second, chain)) return Root{last, chain};
  const std::int64_t columns = own.most_columns;
  for (const Axis& axis : kept_axes(work)) {
    if (!axis.is_constant || axis.extent <= columns || axis.extent % columns != 0) continue;
    if (Chain chain = own;
        rename_for(with_split(program, work, axis.name, columns), second, chain)) {
      return Root{last, chain, {{last, sched::Split{axis.name, columns}}}};
    }
  }
  return {};
}

Root root_for(const sched::Scheduled& scheduled, const Claim& claim, const Chain& own) {
  // If the claim ends in a view that cannot be the root, the Func before the view is tried. The
  // view then gets a kernel of its own.
  for (const std::string& last : claim.funcs | std::views::reverse | std::views::take(2)) {
    if (const std::optional<Root> root = as_root(scheduled, last, own)) return *root;
    if (last == own.second) break;
  }
  return {own.second, own};
}

/// Makes `root` a kernel with a tile of rows by columns, and returns the site inside its blocks.
sched::ComputeAt tile_chain_root(sched::Steps& steps, const std::string& root, Names blocks,
                                 const Chain& chain, const ChainTiling& tiling) {
  for (const Axis& axis : chain.batch) blocks.push_back(axis.name);
  const auto split = [&](const Axis& axis, int factor) {
    if (axis.name.empty() || factor == 0) return;
    add_steps(steps, root, {sched::Split{axis.name, factor}});
    blocks.push_back(outer_of(axis.name));
  };
  split(chain.column, tiling.columns);
  split(chain.row, tiling.real_rows(chain));
  add_steps(steps, root, {sched::GpuBlocks{blocks}});
  if (tiling.cluster > 1) add_steps(steps, root, {sched::Cluster{blocks.back(), tiling.cluster}});
  if (tiling.persistent) add_steps(steps, root, {sched::Persistent{}});
  if (tiling.specialized) add_steps(steps, root, {sched::WarpSpecialize{tiling.warps / 4}});
  if (tiling.on_tensor_cores) {
    add_steps(steps, root, {sched::Warps{inner_of(chain.row.name), tiling.warps}});
  } else if (tiling.rows > 1) {
    const std::int64_t across = tiling.holds_rows ? 1 : kThreadsEachWay;
    const std::string column =
        tiling.columns != 0 ? inner_of(chain.column.name) : chain.column.name;
    add_steps(steps, root,
              {sched::GpuThreads{inner_of(chain.row.name),
                                 tiling.holds_rows ? 32 * tiling.warps : across},
               sched::GpuThreads{column, across}});
    if (chain.most_columns % (4 * across) == 0)
      add_steps(steps, root, {sched::Vectorize{column, 4}});
  }
  return {root, blocks.empty() ? "block" : blocks.back()};
}

void place_first(sched::Steps& steps, const Chain& chain, const ChainTiling& tiling,
                 const sched::ComputeAt& loop, const std::string& block) {
  add_steps(steps, chain.first, {loop});
  const std::string depth = fuse(steps, chain.first, chain.depth);
  std::string own_loop;
  if (tiling.depth != 0) {
    add_steps(steps, chain.first, {sched::Split{depth, tiling.depth}});
    own_loop = outer_of(depth);
  }
  if (tiling.on_tensor_cores) {
    add_steps(steps, chain.first, {sched::Tensorize{}});
  } else if (tiling.holds_rows) {
    add_steps(steps, chain.first, {sched::GpuThreads{depth, 1}});
    if (chain.most_depth % 4 == 0) add_steps(steps, chain.first, {sched::Vectorize{depth, 4}});
  } else if (tiling.rows > 1) {
    add_steps(steps, chain.first,
              {sched::Split{own_loop.empty() ? depth : inner_of(depth), kTermsAtOnce}});
    if (!chain.first_link.empty())
      add_steps(steps, chain.first, {sched::GpuThreads{chain.first_link, kThreadsEachWay}});
  }
  for (const Chain::Operand& operand : chain.first_operands) {
    const bool is_per_step = operand.follows_links || !own_loop.empty();
    // If both factors read one tensor, as in X times X transposed, one stage step serves both. Only
    // a tensorized sum keeps their two tiles apart, so other sums stage nothing.
    const bool is_twice = chain.reads_one_tensor_twice();
    if (operand.name.empty() || (is_twice && !(operand.follows_links && tiling.on_tensor_cores)))
      continue;
    if (!is_per_step && chain.row.name.empty()) continue;
    add_steps(steps, chain.first,
              {is_per_step ? sched::Stage{operand.name, own_loop.empty() ? loop.axis : own_loop,
                                          tiling.slots}
                           : sched::Stage{operand.name, block, tiling.fixed_slots}});
  }
}

/// `own` and `chain` are the same chain: `own` in the second sum's axis names, `chain` in the
/// root's.
sched::Steps steps_for(const std::string& root, const Chain& chain, const Chain& own,
                       const ChainTiling& tiling) {
  sched::Steps steps;
  std::string second = chain.second;
  std::string links = fuse(steps, second, chain.links);
  sched::ComputeAt site;
  if (tiling.links_per_block != 0) {
    add_steps(steps, second,
              {sched::Split{links, tiling.links_per_block}, sched::Rfactor{outer_of(links)}});
    Names rows = names_of(chain.batch);
    if (!chain.row.name.empty()) rows.push_back(chain.row.name);
    add_steps(steps, root, {sched::GpuBlocks{rows}});
    if (root != second)
      add_steps(steps, second, {sched::ComputeAt{root, rows.empty() ? "block" : rows.back()}});
    add_steps(steps, second, {sched::Split{sched::plain_name(outer_of(links)), kPartsAtOnce}});
    second += "_partial";
    site = tile_chain_root(steps, second, {sched::plain_name(outer_of(links))}, own, tiling);
    links = sched::plain_name(inner_of(links));
  } else {
    site = tile_chain_root(steps, root, {}, chain, tiling);
    if (root != second) add_steps(steps, second, {site});
  }
  add_steps(steps, second, {sched::Split{links, tiling.links}, sched::Rolling{outer_of(links)}});
  if (tiling.on_tensor_cores) add_steps(steps, second, {sched::Tensorize{}});
  if (tiling.holds_rows) add_steps(steps, second, {sched::GpuThreads{inner_of(links), 1}});
  if (chain.row.name.empty())
    add_steps(steps, second, {sched::Warps{inner_of(links), tiling.warps}});
  if (!chain.other.name.empty()) {
    add_steps(steps, second, {sched::Stage{chain.other.name, outer_of(links), tiling.slots}});
  }
  place_first(steps, chain, tiling, {second, outer_of(links)}, site.axis);
  return steps;
}

}  // namespace

std::vector<Names> chain_claims(const sched::Scheduled& scheduled) {
  std::vector<Names> claims;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    const std::optional<Chain> chain = chain_of(scheduled, definition.name);
    if (!chain) continue;
    Names& funcs = claims.emplace_back(chain->statistics);
    funcs.insert(funcs.end(), {chain->first, chain->second});
  }
  return claims;
}

Offers chain_offers(const sched::Scheduled& scheduled, const Claim& claim) {
  Offers offers{.saves_memory = true};
  for (const std::string& func : claim.funcs) {
    const std::optional<Chain> own = chain_of(scheduled, func);
    if (!own) continue;
    const auto [root, chain, reshaping] = root_for(scheduled, claim, *own);
    for (const ChainTiling& tiling : tilings_for(chain, scheduled.target.gpu)) {
      if (offers.tilings.size() == kMostChainTilings) break;
      offers.tilings.push_back(
          {joined(reshaping, steps_for(root, chain, *own, tiling)), tiling.seconds});
    }
    break;
  }
  return offers;
}

}  // namespace tw::autoscheduler::gpu
