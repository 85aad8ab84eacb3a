#include "autoscheduler/gpu/memory_bound/memory_bound_steps.h"

#include <algorithm>

namespace tw::autoscheduler::gpu {
namespace {

using sched::inner_of;

std::string tile_of(const Axes& axes) {
  return inner_of(axes.size() == 1 ? axes.front().name : sched::fused_name(names_of(axes)));
}

void cut_row(Script& script, const Axes& axes, const MemoryBoundTiling& tiling,
             std::int64_t along) {
  if (most_positions(axes) == 1 || (along == 0 && tiling.row_threads == 0)) return;
  std::string row = axes.front().reduces ? script.fuse_reduced(axes) : script.fuse(axes);
  if (along != 0) {
    const std::string loop = script.split(row, along);
    if (tiling.rolls && axes.front().reduces) script << sched::Rolling{loop};
    row = inner_of(row);
  }
  if (tiling.row_threads != 0) script << sched::GpuThreads{row, tiling.row_threads};
  if (tiling.cluster > 1) script << sched::Cluster{row, tiling.cluster};
}

sched::ComputeAt make_blocks(Script& root, const MemoryBoundTiling& tiling) {
  std::vector<std::string> blocks = names_of(tiling.outer);
  for (const auto& [axes, tile] :
       {std::pair(tiling.middle, tiling.middle_tile), {tiling.inner, tiling.inner_tile}}) {
    if (axes.empty()) continue;
    const std::string fused = root.fuse(axes);
    blocks.push_back(tile == 1 ? fused : root.split(fused, tile));
    if (tile > 1 && tiling.row_threads != 0) root << sched::GpuThreads{inner_of(fused)};
  }
  if (tiling.middle_first) std::swap(blocks.back(), blocks.end()[-2]);
  return root.make_blocks(blocks);
}

void lay_threads(Script& root, const MemoryBoundTiling& tiling) {
  constexpr std::int64_t kElementsPerWarp = 512;
  root << sched::GpuThreads{tile_of(tiling.inner), tiling.inner_threads};
  const std::int64_t warps =
      std::min(tiling.middle_tile * tiling.inner_tile / kElementsPerWarp, tiling.middle_tile);
  if (warps > 1 && tiling.inner_threads == 32) root << sched::Warps{tile_of(tiling.middle), warps};
}

}  // namespace

sched::Steps steps_for(const FusionGroup& kernel, const Rows& rows,
                       const MemoryBoundTiling& tiling) {
  sched::Steps steps;
  Script root(steps, kernel, kernel.members.front().work);
  if (kernel.grouping) root << *kernel.grouping;
  const sched::ComputeAt site = make_blocks(root, tiling);
  if (tiling.inner_threads != 0) lay_threads(root, tiling);
  cut_row(root, unshared_axes(kernel), tiling, tiling.along);
  bring_along(kernel, steps);
  for (const std::string& tensor : tiling.staged) root << sched::Stage{tensor, site.axis};
  const std::int64_t along = rows.are_interleaved ? ceil_div(tiling.along, rows.run) : tiling.along;
  for (const Member& member : kernel.members) {
    if (tiling.rolls && &member == &kernel.members.back()) break;
    Script script(steps, kernel, member.work);
    if (&member != kernel.members.data() && !member.is_beside) script << site;
    if (spans_row(kernel, member) || has_cut_reduction(kernel, member.work)) continue;
    cut_row(script, row_of(member.work, rows), tiling, along);
  }
  return steps;
}

}  // namespace tw::autoscheduler::gpu
