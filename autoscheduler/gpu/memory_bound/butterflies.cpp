#include "autoscheduler/gpu/memory_bound/butterflies.h"

#include <algorithm>
#include <utility>

#include "autoscheduler/cost/roofline.h"
#include "autoscheduler/gpu/common/rows.h"
#include "autoscheduler/gpu/memory_bound/flat_butterflies.h"
#include "schedules/analysis/butterflies.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

/// The most points of one member that a block computes: 16 for each of 256 threads.
constexpr std::int64_t kMostPointsOfAPass = 4096;

/// The points that `member` runs over for one position of the shared axes.
std::int64_t points_in_a_row(const FusionGroup& kernel, const Member& member) {
  Axes axes = &member == kernel.members.data() ? unshared_axes(kernel) : own_axes(kernel, member);
  std::ranges::copy(reduced_axes(member.work), std::back_inserter(axes));
  return most_positions(axes);
}

sched::Steps steps_for_rows(const FusionGroup& kernel, std::int64_t rows) {
  sched::Steps steps;
  Script root(steps, kernel, kernel.members.front().work);
  const bool is_grouped =
      kernel.grouping && has_axis(kernel.shared, sched::outer_of(kernel.grouping->axis));
  if (is_grouped) root << *kernel.grouping;
  std::vector<std::string> blocks = names_of(kernel.shared);
  if (rows > 1) blocks = {root.split(root.fuse(kernel.shared), rows)};
  const sched::ComputeAt site = root.make_blocks(blocks);
  for (const Member& member : kernel.members) {
    Script script(steps, kernel, member.work);
    if (&member != kernel.members.data()) script << site;
    const std::optional<std::string> results = sched::butterfly_axis(*member.work.definition);
    if (!results) continue;
    // A fused axis keeps its order in the shared tile, in whatever order the next pass reads it.
    Axes others = own_axes(kernel, member);
    std::erase_if(others, [&](const Axis& axis) { return axis.name == *results; });
    if (others.size() > 1) (void)script.fuse(others);
    script << sched::Vectorize{*results};
  }
  return steps;
}

}  // namespace

bool can_hold_butterflies(const FusionGroup& kernel) {
  if (suits_flat_tilings(kernel)) return fits_flat_tilings(kernel);
  return std::ranges::all_of(kernel.members, [&](const Member& member) {
    const ir::Definition& func = *member.work.definition;
    if (ir::cumulative_of(func) != nullptr) return false;
    if (sched::is_butterfly(func)) return points_in_a_row(kernel, member) <= kMostPointsOfAPass;
    // The root may unpack a row, as a real FFT's does, to twice its length.
    return !spans_row(kernel, member) && points_in_a_row(kernel, member) <= 2 * kMostPointsOfAPass;
  });
}

std::vector<Candidate> butterfly_tilings(const FusionGroup& kernel) {
  if (suits_flat_tilings(kernel)) return flat_tilings(kernel);
  std::int64_t longest = 1;
  double work = 0;
  for (const Member& member : kernel.members) {
    longest = std::max(longest, points_in_a_row(kernel, member));
    const std::optional<std::string> results = sched::butterfly_axis(*member.work.definition);
    work += member.work.elements() * member.work.terms() * instructions(member.work) /
            number(results ? member.work.axis(*results).extent : 1);
  }
  const std::int64_t all_rows = positions(kernel.shared);
  std::vector<Candidate> tilings;
  std::int64_t last = 0;
  for (std::int64_t points = 512; points <= kMostPointsOfAPass; points *= 2) {
    const std::int64_t rows = std::min(floor_power(points / longest), ceil_power(all_rows));
    if (std::exchange(last, rows) == rows) continue;
    const double tiles = number(ceil_div(all_rows, rows));
    const Sketch sketch{.tiles = tiles,
                        .dram_bytes = bytes_moved(kernel),
                        .l2_bytes = bytes_moved(kernel) / tiles,
                        .instructions = work / tiles};
    tilings.push_back(
        {steps_for_rows(kernel, rows), rough_seconds(sketch, kernel.scheduled->target.gpu)});
  }
  return tilings;
}

}  // namespace tw::autoscheduler::gpu::memory_bound
