// Tilings of a kernel that also sums its columns, as side outputs. A block loops over many rows, so
// that the partial sums, one row for each block, are few beside what the kernel reads.
#include <algorithm>
#include <cmath>

#include "autoscheduler/gpu/memory_bound/tilings.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

/// The tilings that hold whole rows, and leave a thread the registers for `sums` rows of sums.
std::vector<Tiling> row_tilings(const Subject& subject, const Axes& rows, std::int64_t sums) {
  constexpr std::int64_t kMostSums = 96;
  std::vector<Tiling> tilings;
  for (Tiling& tiling : held_tilings(subject)) {
    if (tiling.cluster > 1 || tiling.row_threads == 0 ||
        ceil_div(subject.rows.longest, tiling.row_threads) * sums > kMostSums) {
      continue;
    }
    tiling.sides.front().axes = rows;
    tilings.push_back(std::move(tiling));
  }
  return tilings;
}

}  // namespace

std::vector<Tiling> column_sum_tilings(const Subject& subject, const Axes& rows,
                                       std::int64_t sums) {
  const FusionGroup& kernel = subject.kernel;
  Axes columns = kernel.shared;
  std::erase_if(columns, [&](const Axis& axis) { return has_axis(rows, axis.name); });
  const bool has_rows = !unshared_axes(kernel).empty();
  if (kernel.grouping || subject.traffic.turns || subject.traffic.fine.empty() ||
      rows.size() + columns.size() != kernel.shared.size() ||
      (has_rows ? most_positions(columns) > 1 : subject.rows.passes > 0)) {
    return {};
  }
  std::vector<Tiling> tilings;
  for (Tiling& tiling :
       has_rows ? row_tilings(subject, rows, sums) : tilings_by_columns(subject, rows, columns)) {
    const std::int64_t across =
        ceil_div(positions(columns), tiling.sides.size() > 1 ? tiling.sides.back().tile : 1);
    const std::int64_t tiles = ceil_div(positions(rows), tiling.sides.front().tile);
    // All blocks should be resident at once, so there are a few for each multiprocessor.
    for (const std::int64_t resident : {4, 2, 8, 3, 1}) {
      tiling.turns =
          ceil_div(tiles, std::max<std::int64_t>(resident * subject.multiprocessors / across, 1));
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace tw::autoscheduler::gpu::memory_bound
