#include "autoscheduler/gpu/by_hand.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/common/outline.h"
#include "autoscheduler/gpu/common/rows.h"
#include "autoscheduler/gpu/memory_bound/memory_bound.h"
#include "autoscheduler/gpu/products/contractions.h"
#include "autoscheduler/gpu/products/product.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::int64_t kPlainMatrixTile = 64;
constexpr std::int64_t kPlainTile = 128;
constexpr std::int64_t kPlainStep = 8;

/// Makes a kernel of a Func that the user has partly scheduled. The user's outer loops become the
/// block indices; with no such loops, all kept axes do. For a tensorized Func the last two of those
/// axes are first split, since tensor cores need a 2D tile.
sched::Steps finish_begun(const sched::Scheduled& scheduled, const std::string& func) {
  std::vector<std::string> loops;
  std::vector<std::string> plain;
  const std::string along =
      work_of(scheduled, *ir::find_definition(scheduled.program, func)).cumulative;
  for (const sched::Leaf& leaf : scheduled.funcs.at(func).leaves) {
    const bool is_serial = !along.empty() && !scheduled.funcs.at(func).chaining &&
                           (leaf.name + ".").starts_with(along + ".");
    if (leaf.reduces || is_marked(leaf) || is_serial) continue;
    const bool is_inner = leaf.name.ends_with(".inner");
    if (leaf.kind == sched::Leaf::Kind::loop || !is_inner) plain.push_back(leaf.name);
    if (leaf.kind == sched::Leaf::Kind::loop) loops = plain;
  }
  if (!loops.empty()) return {{func, sched::GpuBlocks{loops}}};
  sched::Steps steps;
  if (scheduled.funcs.at(func).tensorization) {
    for (std::string& axis : plain | std::views::reverse | std::views::take(2)) {
      steps.insert(steps.begin(), {func, sched::Split{axis, kPlainMatrixTile}});
      axis = sched::outer_of(axis);
    }
  }
  steps.push_back({func, sched::GpuBlocks{plain}});
  return steps;
}

bool rolls_or_scans(const sched::Scheduled& scheduled, const ir::Definition& func) {
  return scheduled.funcs.at(func.name).roll || !func.carries.empty() ||
         (func.reduction && func.reduction->combiner.kind == ir::Combiner::Kind::last);
}

bool is_member(const FusionGroup& kernel, const std::string& func) {
  return std::ranges::any_of(
      kernel.members, [&](const Member& member) { return member.work.definition->name == func; });
}

/// Whether `func` is read by members of `kernel` and by nothing else, looking through inlined
/// Funcs.
bool is_read_only_in(const FusionGroup& kernel, const Graph& graph, const std::string& func) {
  std::set<std::string> seen;
  for (Names waiting = {func}; !waiting.empty();) {
    const std::string tensor = waiting.back();
    waiting.pop_back();
    if (ir::find_output(graph.program(), tensor) != nullptr) return false;
    for (const std::string& reader : graph.readers(tensor)) {
      if (!seen.insert(reader).second || is_member(kernel, reader)) continue;
      if (kernel.scheduled->funcs.at(reader).placement != sched::Placement::inlined) return false;
      waiting.push_back(reader);
    }
  }
  return std::ranges::any_of(kernel.members, [&](const Member& member) {
    return !reads_of(member.work.values, func).empty();
  });
}

/// Whether the user has placed the member already, with compute_at or gpu_blocks.
bool is_finished(const FusionGroup& kernel, const Member& member) {
  const sched::FuncSchedule& func = kernel.scheduled->funcs.at(member.work.definition->name);
  return func.placement == sched::Placement::at || sched::has_blocks(func);
}

bool plans_products(const FusionGroup& kernel) {
  const Names open = open_sums(*kernel.scheduled);
  return has_contraction(kernel) && std::ranges::all_of(kernel.members, [&](const Member& member) {
           return !is_product(member.work) || !is_finished(kernel, member) ||
                  std::ranges::count(open, member.work.definition->name) != 0;
         });
}

/// Completes a memory-bound kernel. A block takes about `size` elements, and loops over its rows if
/// they are too long to hold in registers.
sched::Steps finish_memory_bound(const FusionGroup& kernel, std::int64_t size) {
  constexpr std::int64_t kMostHeld = 32768;
  const Work& root = kernel.members.front().work;
  const std::int64_t row = std::max<std::int64_t>(rows_of(kernel).longest, 1);
  std::int64_t tile = 1;
  for (const Axis& axis : kernel.shared)
    tile *= std::max<std::int64_t>(tile_along(kernel, root, {axis}), 1);
  sched::Steps steps;
  Outline outline(kernel, steps);
  for (const Axis& axis : std::views::reverse(kernel.shared)) {
    if (tile_along(kernel, root, {axis}) != 0) continue;
    const std::int64_t along =
        std::clamp<std::int64_t>(size / tile / row, 1, std::max<std::int64_t>(axis.most, 1));
    outline.cut({axis}, along);
    tile *= along;
  }
  const sched::ComputeAt site = outline.finish();
  for (const Member& member : kernel.members) {
    const bool is_root = &member == kernel.members.data();
    if (!is_root && is_finished(kernel, member)) continue;
    Script script(steps, kernel, member.work);
    if (!is_root) script << site;
    if (row <= kMostHeld / tile || spans_row(kernel, member)) continue;
    for (const Axes& axes : {is_root ? unshared_axes(kernel) : Axes{}, reduced_axes(member.work)}) {
      if (axes.empty() || tile_along(kernel, member.work, axes) != 0) continue;
      (void)script.split(script.fuse(axes), std::max<std::int64_t>(2 * size / tile, 1));
    }
  }
  return steps;
}

}  // namespace

std::set<std::string> settled_by(const sched::Scheduled& scheduled, sched::Steps given) {
  std::erase_if(given, [&](const sched::Step& step) {
    const sched::Verb& verb = step.verb;
    const auto func = scheduled.funcs.find(step.func);
    const bool places =
        holds_alternative<sched::ComputeInline>(verb) ||
        holds_alternative<sched::ComputeRoot>(verb) || holds_alternative<sched::ComputeAt>(verb) ||
        holds_alternative<sched::ComputeWith>(verb) ||
        holds_alternative<sched::ReorderStorage>(verb) || holds_alternative<sched::StoreIn>(verb) ||
        holds_alternative<sched::Rolling>(verb);
    return !places && func != scheduled.funcs.end() && !is_begun(func->second);
  });
  std::set<std::string> settled = funcs_fixed_by(given);
  for (const auto& [name, func] : scheduled.funcs) {
    for (const sched::Staging& staging : func.stagings) settled.insert(staging.operand);
  }
  return settled;
}

std::vector<std::string> open_sums(const sched::Scheduled& scheduled) {
  constexpr std::int64_t kLongestWholeSum = 128;
  Names open;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (rolls_or_scans(scheduled, func)) return {};
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
    const bool is_placed =
        schedule.placement == sched::Placement::at || sched::has_blocks(schedule);
    if (!func.reduction || !is_placed || schedule.with || !schedule.stagings.empty() ||
        schedule.tensorization) {
      continue;
    }
    const Work work = work_of(scheduled, func);
    if (most_positions(reduced_axes(work)) > kLongestWholeSum && is_product(work) &&
        !has_cut_reduction(fusion_group_of(scheduled, work), work)) {
      open.push_back(func.name);
    }
  }
  return open;
}

std::optional<FusionGroup> begun_kernel(const sched::Scheduled& scheduled, const std::string& root,
                                        const std::set<std::string>& open) {
  const Graph graph(scheduled.program);
  FusionGroup kernel = fusion_group_of(scheduled, work_of(scheduled, *graph.func(root)));
  bool has_more = !sched::has_blocks(scheduled.funcs.at(root));
  for (const ir::Definition& func : std::views::reverse(scheduled.program.definitions)) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
    const bool is_placed =
        schedule.placement == sched::Placement::at && is_member(kernel, schedule.site.func);
    const bool shares_loops = schedule.with && (is_placed || schedule.with->func == root);
    if (shares_loops || ((is_placed || func.name == root) && rolls_or_scans(scheduled, func)))
      return {};
    const bool joins = is_placed || (open.contains(func.name) && ir::reduces_axes(func) &&
                                     !rolls_or_scans(scheduled, func) &&
                                     is_read_only_in(kernel, graph, func.name));
    if (!joins) continue;
    FusionGroup larger = with_member(kernel, work_of(scheduled, func));
    const bool fits =
        follows_blocks(larger) &&
        (has_contraction(larger) ? can_tile_contractions(larger) : can_fuse_memory_bound(larger));
    if (!fits && is_placed) return {};
    if (!fits) continue;
    kernel = std::move(larger);
    has_more = has_more || !is_placed;
  }
  if (!has_more && !plans_products(kernel)) return {};
  return kernel;
}

std::vector<Candidate> ways_to_finish(const FusionGroup& kernel) {
  if (plans_products(kernel) && can_tile_contractions(kernel))
    return contraction_offers(kernel).tilings;
  std::vector<Candidate> ways;
  for (const std::int64_t size : {2048, 4096, 1024, 256}) {
    ways.push_back({finish_memory_bound(kernel, size)});
  }
  return ways;
}

bool is_reshaped(const sched::FuncSchedule& func) {
  return !func.relations.empty() || !func.stagings.empty() || func.tensorization ||
         func.specialization || func.persistence || std::ranges::any_of(func.leaves, is_marked);
}

sched::Steps finish_plainly(const sched::Scheduled& scheduled, const std::string& func) {
  const auto uses_its_loops = [&](const auto& entry) {
    const sched::FuncSchedule& other = entry.second;
    return (other.placement == sched::Placement::at && other.site.func == func) ||
           (other.with && other.with->func == func);
  };
  if (is_reshaped(scheduled.funcs.at(func)) ||
      std::ranges::any_of(scheduled.funcs, uses_its_loops)) {
    return finish_begun(scheduled, func);
  }
  const Work work = work_of(scheduled, *ir::find_definition(scheduled.program, func));
  sched::Steps steps;
  Script script(steps, scheduled, func);
  std::vector<std::string> blocks;
  const Axes rows = fusion_group_of(scheduled, work).shared;
  if (!rows.empty()) blocks = {script.split(script.fuse(rows), kPlainTile)};
  (void)script.make_blocks(blocks);
  if (!work.cumulative.empty()) (void)script.split(work.cumulative, kPlainStep);
  if (!reduced_axes(work).empty()) (void)script.split(script.fuse(reduced_axes(work)), kPlainStep);
  return steps;
}

}  // namespace tw::autoscheduler::gpu
