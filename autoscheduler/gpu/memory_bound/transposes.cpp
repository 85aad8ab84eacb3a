#include "autoscheduler/gpu/memory_bound/transposes.h"

#include <algorithm>

#include "autoscheduler/gpu/memory_bound/memory_bound_model.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::int64_t kShortestSide = 8;

/// Removes from `axes`, and returns, the axis at `last` and the axes before it that `read`
/// traverses as one fused axis with it.
Axes take_run(Axes& axes, std::size_t last, const Access& read) {
  std::size_t first = last;
  while (first > 0 && axes[first].is_constant && !read.is_padded &&
         read.stride(axes[first].name) != kIrregular &&
         read.stride(axes[first - 1].name) == read.stride(axes[first].name) * axes[first].extent) {
    --first;
  }
  const auto begin = axes.begin() + static_cast<std::ptrdiff_t>(first);
  const auto end = axes.begin() + static_cast<std::ptrdiff_t>(last + 1);
  Axes run(begin, end);
  axes.erase(begin, end);
  return run;
}

/// Groups the axes for a transpose: `read` is contiguous along `middle`, and the result along
/// `inner`.
std::optional<MemoryBoundTiling> sides_for(const Axes& shared, const Access& read) {
  if (read.stride(shared.back().name) <= kShortestSide) return {};
  MemoryBoundTiling tiling{.outer = shared};
  tiling.inner = take_run(tiling.outer, shared.size() - 1, read);
  const auto along = std::ranges::find_if(
      tiling.outer, [&](const Axis& axis) { return read.stride(axis.name) == 1; });
  if (along == tiling.outer.end()) return {};
  tiling.middle = take_run(tiling.outer, along - tiling.outer.begin(), read);
  if (std::min(positions(tiling.middle), positions(tiling.inner)) < kShortestSide) return {};
  return tiling;
}

std::int64_t known_run(const Work& work, const Axes& axes) {
  std::int64_t factor = 1;
  for (const Axis& axis : axes) factor *= known_factor(work, axis);
  return factor;
}

/// Tilings in which each thread transposes a small square in its registers. If the stores cannot be
/// vectors, a warp's threads lie along the result's rows instead, so that the stores coalesce.
std::vector<MemoryBoundTiling> in_registers(const Work& root, const Rows& rows,
                                            MemoryBoundTiling tiling) {
  const bool is_ragged = known_run(root, tiling.inner) % (rows.vector / 2) != 0;
  if (is_ragged)
    tiling.inner_threads = std::min<std::int64_t>(32, ceil_power(positions(tiling.inner)));
  std::vector<MemoryBoundTiling> tilings;
  using Sides = std::vector<std::pair<int, int>>;
  for (const auto& [middle, inner] :
       is_ragged ? Sides{{64, 32}, {32, 64}, {16, 32}} : Sides{{64, 128}, {32, 32}}) {
    tiling.middle_tile = middle;
    tiling.inner_tile = inner;
    tilings.push_back(tiling);
  }
  return tilings;
}

/// Tilings that transpose in shared memory, so that warps read and write whole cache lines at any
/// alignment. A tile spans the result's rows if they are short, so that its stores are contiguous.
std::vector<MemoryBoundTiling> staged(const Work& root, const Rows& rows,
                                      MemoryBoundTiling tiling) {
  const std::int64_t width = positions(tiling.inner);
  const bool is_aligned = known_run(root, tiling.inner) % rows.vector == 0 &&
                          known_run(root, tiling.middle) % rows.vector == 0;
  const std::int64_t line = 8 * rows.vector;
  std::vector<MemoryBoundTiling> tilings;
  for (const std::int64_t side : {2 * line, line}) {
    const bool is_whole = width < 4 * line && width % line != 0;
    if (side > line && (!is_aligned || is_whole)) continue;
    tiling.inner_tile = is_whole ? width : side;
    tiling.middle_tile = is_whole && width > 2 * line ? side / 2 : side;
    // Consecutive blocks advance along the input's rows, unless neighbouring tiles write parts of
    // the same cache line, in which case they advance along the result's rows.
    tiling.middle_first = known_run(root, tiling.inner) % line == 0 && !is_whole;
    tilings.push_back(tiling);
    if (side > line && !tiling.middle_first && width >= 16 * line) {
      tilings.push_back(tiling);
      tilings.back().middle_tile = line;
      tilings.back().inner_tile = 4 * line;
    }
  }
  return tilings;
}

/// The fraction of the tiles' positions along `axes` that lie inside the tensor.
double fill_of(const Axes& axes, std::int64_t tile) {
  return static_cast<double>(positions(axes)) /
         static_cast<double>(ceil_div(positions(axes), tile) * tile);
}

}  // namespace

std::vector<Candidate> transpose_tilings(const FusionGroup& kernel, const Rows& rows) {
  // A transpose in registers is slower, since its stores fill only part of a cache line.
  constexpr double kCostInRegisters = 1.2;
  const Work& root = kernel.members.front().work;
  std::optional<MemoryBoundTiling> sides;
  std::string tensor;
  for (const Access& read : rows.length > 1 ? std::vector<Access>{} : root.reads) {
    // A small broadcast operand stays in the cache, so its layout does not matter.
    if (is_large(kernel) &&
        4 * elements_in(kernel.scheduled->program, read.tensor) < root.elements())
      continue;
    sides = sides_for(kernel.shared, read);
    tensor = read.tensor;
    if (sides) break;
  }
  if (!sides) return {};
  std::vector<MemoryBoundTiling> tilings = in_registers(root, rows, *sides);
  if (is_large(kernel) && kernel.members.size() == 1 &&
      std::ranges::count(root.reads, tensor, &Access::tensor) == 1 &&
      std::ranges::none_of(root.reads, &Access::is_gathered)) {
    sides->staged = {tensor};
    std::ranges::copy(staged(root, rows, *sides), std::back_inserter(tilings));
  }
  std::vector<Candidate> offers;
  for (const MemoryBoundTiling& tiling : tilings) {
    const double fill =
        fill_of(tiling.middle, tiling.middle_tile) * fill_of(tiling.inner, tiling.inner_tile);
    // If the result's rows are not aligned to cache lines, a narrow tile shares more of its lines
    // with its neighbours.
    const std::int64_t line = 8 * rows.vector;
    const bool splits_lines = known_run(root, tiling.inner) % line != 0 &&
                              tiling.inner_tile <= std::min(line, positions(tiling.inner) - 1);
    const double cost = !is_large(kernel) ? 1
                                          : (tiling.staged.empty() ? kCostInRegisters : 1) +
                                                (splits_lines ? 0.08 : 0) + 0.3 * (1 - fill);
    offers.push_back({steps_for(kernel, rows, tiling), cost * seconds_for(kernel, rows, tiling)});
  }
  return offers;
}

}  // namespace tw::autoscheduler::gpu
