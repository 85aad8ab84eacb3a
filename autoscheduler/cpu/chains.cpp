#include "autoscheduler/cpu/chains.h"

#include <algorithm>
#include <optional>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/analysis/chains.h"
#include "autoscheduler/analysis/factors.h"
#include "autoscheduler/cpu/loops.h"

namespace tw::autoscheduler::cpu {
namespace {

using Verbs = std::vector<sched::Verb>;
using sched::inner_of;
using sched::outer_of;

constexpr std::int64_t kRegisterRows = 6;
constexpr std::int64_t kLanes = 16;
// With these sizes, a tile of scores and a tile of softmax weights take 192 KB together, which fits
// in an L2 cache.
constexpr std::int64_t kChainRows = 96;
constexpr std::int64_t kTileTerms = 256;

/// A matmul, computed in register tiles. `lanes` is the vectorized axis, and `rows` the unrolled
/// one.
struct Product {
  Work work;
  std::string rows;
  std::string lanes;
  /// The reads of the vectorized factor, which is packed into panels.
  std::vector<Access> along_lanes;
};

Names other_axes(const Product& product, bool reducing) {
  Names names;
  for (const Axis& axis : product.work.axes) {
    if (axis.reduces == reducing && axis.name != product.rows && axis.name != product.lanes) {
      names.push_back(axis.name);
    }
  }
  return names;
}

Names operator+(Names a, const Names& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// Orders the loops, outermost first: `around`, the panels, the register tiles of a panel, the
/// reduction loops `terms`, and the rows and lanes of one register tile.
Verbs register_tiles(const sched::Scheduled& scheduled, const Product& product, const Names& around,
                     const Names& terms) {
  const auto& [work, rows, lanes, along_lanes] = product;
  Verbs verbs = {sched::Split{rows, kRegisterRows}};
  if (lanes.empty()) {
    verbs.emplace_back(sched::Reorder{around + Names{outer_of(rows), inner_of(rows)} + terms});
    verbs.emplace_back(sched::Vectorize{terms.back(), kLanes});
    return verbs;
  }
  verbs.insert(verbs.end(), {sched::Split{lanes, kLanes},
                             sched::Reorder{around + Names{outer_of(lanes), outer_of(rows)} +
                                            terms + Names{inner_of(rows), inner_of(lanes)}},
                             sched::Unroll{inner_of(rows)}, sched::Vectorize{inner_of(lanes)}});
  for (const std::string& operand : operands_reaching(scheduled, *work.definition, along_lanes)) {
    verbs.emplace_back(sched::Stage{operand, outer_of(lanes)});
  }
  return verbs;
}

/// Schedules a producer, such as the scores, of which each iteration of the loop computes a tile.
/// The leader reads it `at` indices over the axes `row` and `term`, and it is vectorized along
/// `term`.
Verbs producer_steps(const sched::Scheduled& scheduled, const std::string& name,
                     const std::vector<ir::Index>& at, const std::string& row,
                     const std::string& term) {
  const ir::Definition& func = *ir::find_definition(scheduled.program, name);
  const auto axis_at = [&](const std::string& theirs) {
    for (std::size_t d = 0; d < func.axes.size(); ++d) {
      if (ir::uses(at[d], theirs)) return func.axes[d].name();
    }
    return std::string();
  };
  const std::string rows = axis_at(row);
  const std::string lanes = axis_at(term);
  if (lanes.empty()) return {};
  const Work work = work_of(scheduled, func);
  auto factors = factors_in(scheduled.program, work);
  if (factors && !factors->front().uses(rows)) std::swap(factors->front(), factors->back());
  if (!factors || rows.empty() || rows == lanes || factors->front().uses(lanes) ||
      factors->back().uses(rows)) {
    return {sched::Vectorize{func.reduction->axes.back().name(), kLanes}};
  }
  const std::vector<Access>& along_rows = factors->front().reads;
  const Product product{work, rows, lanes, factors->back().reads};
  const Names around = other_axes(product, false);
  Verbs verbs = register_tiles(scheduled, product, around, other_axes(product, true));
  if (around.empty() || !std::ranges::any_of(along_rows, &Access::is_short)) return verbs;
  const Names packed = operands_reaching(scheduled, func, product.along_lanes);
  for (const std::string& operand : operands_reaching(scheduled, func, along_rows)) {
    if (std::ranges::count(packed, operand) == 0) {
      verbs.emplace_back(sched::Stage{operand, around.back()});
    }
  }
  return verbs;
}

/// Splits a Func's rows into parallel tasks, and returns the name of the task loop.
std::string cut_into_tasks(const Product& shape, std::int64_t rows, Verbs& verbs) {
  const Names outer = other_axes(shape, false) + Names{outer_of(shape.rows)};
  Names order = outer + Names{inner_of(shape.rows)};
  if (!shape.lanes.empty()) order.push_back(shape.lanes);
  verbs.insert(verbs.end(), {sched::Split{shape.rows, rows}, sched::Reorder{order}});
  if (outer.size() > 1) verbs.emplace_back(sched::Fuse{outer});
  const std::string task = task_leaf_of(outer);
  verbs.emplace_back(sched::Parallel{task});
  return task;
}

/// The leader as a matmul, whose lanes are the chain's columns if it has any.
Product leader_of(const sched::Scheduled& scheduled, const Chain& chain) {
  const auto longest = [](const std::vector<Axis>& axes) {
    return axes.empty()
               ? ""
               : std::ranges::max_element(axes.rbegin(), axes.rend(), {}, &Axis::extent)->name;
  };
  Product leader{work_of(scheduled, *ir::find_definition(scheduled.program, chain.leader)),
                 longest(chain.rows), longest(chain.columns)};
  for (const Access& read : leader.work.reads) {
    if (read.stride(leader.lanes) != 0) leader.along_lanes.push_back(read);
  }
  return leader;
}

/// The chain's only result, with the axes that match the leader's rows and lanes, if it is a
/// pointwise Func that has those.
std::optional<Product> epilogue_of(const sched::Scheduled& scheduled, const Chain& chain,
                                   const Product& leader) {
  const Work work = work_of(scheduled, *ir::find_definition(scheduled.program, chain.results[0]));
  auto names = matching_axes(chain, work);
  const auto is_matched = [&](const Axis& axis) { return names->contains(axis.name); };
  if (chain.results.size() > 1 || work.definition->reduction || !names ||
      !std::ranges::all_of(chain.columns, is_matched)) {
    return std::nullopt;
  }
  return Product{work, (*names)[leader.rows], (*names)[leader.lanes]};
}

/// Computes the leader's factor once for each tile, rather than for each panel of lanes.
void hold_factor(const sched::Scheduled& scheduled, const Chain& chain,
                 const sched::ComputeAt& loop, const std::string& term, sched::Steps& steps) {
  const ir::Definition& leader = *ir::find_definition(scheduled.program, chain.leader);
  for (const ir::Read* read : reads_in(leader.values)) {
    const ir::Definition* func = ir::find_definition(scheduled.program, read->tensor);
    const auto along =
        std::ranges::find_if(read->indices, [&](auto& index) { return ir::uses(index, term); });
    if (std::ranges::count(chain.funcs, read->tensor) == 0 || func->reduction ||
        along == read->indices.end())
      continue;
    sched::add_steps(
        steps, func->name,
        {loop, sched::Vectorize{func->axes[along - read->indices.begin()].name(), kLanes}});
  }
}

sched::Steps chain_steps(const sched::Scheduled& scheduled, const Chain& chain, Product leader,
                         const std::optional<Product>& epilogue) {
  const auto size_of = [&](const std::string& axis, std::int64_t most, std::int64_t unit) {
    const Axis& whole = leader.work.axis(axis);
    return whole.is_constant ? balanced(whole.extent, most, unit) : most;
  };
  const std::int64_t rows = size_of(leader.rows, kChainRows, kRegisterRows);
  const std::string term = chain.links.back().name;
  const sched::ComputeAt loop{chain.leader, outer_of(term)};
  sched::Steps steps;
  for (const std::string& producer : chain.producers) {
    Verbs verbs =
        producer_steps(scheduled, producer, chain.positions.at(producer), leader.rows, term);
    verbs.insert(verbs.begin(), loop);
    sched::add_steps(steps, producer, verbs);
  }
  if (!chain.rolls && !leader.lanes.empty()) hold_factor(scheduled, chain, loop, term, steps);
  Verbs verbs;
  Names around = other_axes(leader, false);
  if (epilogue) {
    const std::string& root = epilogue->work.definition->name;
    const std::string task = cut_into_tasks(*epilogue, rows, verbs);
    if (!epilogue->lanes.empty()) verbs.emplace_back(sched::Vectorize{epilogue->lanes, kLanes});
    sched::add_steps(steps, root, verbs);
    verbs = {sched::ComputeAt{root, task}};
  } else {
    around = {cut_into_tasks(leader, rows, verbs)};
    leader.rows = inner_of(leader.rows);
  }
  verbs.emplace_back(sched::Split{term, size_of(term, kTileTerms, kLanes)});
  Names loops = other_axes(leader, true);
  std::ranges::replace(loops, term, loop.axis);
  const Verbs tiles = register_tiles(scheduled, leader, epilogue ? loops + around : around + loops,
                                     {inner_of(term)});
  verbs.insert(verbs.end(), tiles.begin(), tiles.end());
  if (chain.rolls) verbs.emplace_back(sched::Rolling{loop.axis});
  sched::add_steps(steps, chain.leader, verbs);
  return steps;
}

/// Attention with a single query, as in decoding, reuses nothing, so it needs no register tiles.
/// Each task walks the links of one head, and stops at the end of its live ones.
sched::Steps one_row_steps(const sched::Scheduled& scheduled, const Chain& chain) {
  constexpr std::int64_t kTermsOfOneRow = 64;
  const Product leader = leader_of(scheduled, chain);
  const std::string term = chain.links.back().name;
  const Names outer = other_axes(leader, false);
  if (outer.empty() || leader.lanes.empty()) return {};
  Names loops = other_axes(leader, true);
  std::ranges::replace(loops, term, outer_of(term));
  Verbs verbs = {sched::Split{term, kTermsOfOneRow},
                 sched::Reorder{outer + loops + Names{inner_of(term), leader.lanes}}};
  if (outer.size() > 1) verbs.emplace_back(sched::Fuse{outer});
  verbs.insert(verbs.end(),
               {sched::Parallel{task_leaf_of(outer)}, sched::Vectorize{leader.lanes, kLanes},
                sched::Rolling{outer_of(term)}});
  sched::Steps steps;
  sched::add_steps(steps, chain.leader, verbs);
  for (const std::string& producer : chain.producers) {
    const ir::Definition& func = *ir::find_definition(scheduled.program, producer);
    sched::add_steps(steps, producer,
                     {sched::ComputeAt{chain.leader, outer_of(term)},
                      sched::Vectorize{func.reduction->axes.back().name(), kLanes}});
  }
  return steps;
}

}  // namespace

sched::Steps fuse_chains(const sched::Scheduled& scheduled, const std::set<std::string>& fixed) {
  sched::Steps steps;
  const auto is_free = [&](const std::string& name) { return !fixed.contains(name); };
  for (const Chain& chain : chains_in(scheduled, {}, is_free)) {
    if (chain.rows.empty()) {
      const sched::Steps more = joined(steps, one_row_steps(scheduled, chain));
      if (chain.rolls && is_accepted(scheduled.program, scheduled.target, more)) steps = more;
      continue;
    }
    const Product leader = leader_of(scheduled, chain);
    // If the chain cannot be computed inside its epilogue's tasks, the second attempt leaves the
    // epilogue out.
    for (const auto& root : {epilogue_of(scheduled, chain, leader), std::optional<Product>()}) {
      sched::Steps more = joined(steps, chain_steps(scheduled, chain, leader, root));
      if (!is_accepted(scheduled.program, scheduled.target, more)) continue;
      steps = std::move(more);
      break;
    }
  }
  return steps;
}

}  // namespace tw::autoscheduler::cpu
