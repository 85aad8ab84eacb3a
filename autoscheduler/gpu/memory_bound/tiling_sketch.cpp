// Sketches what one tile of a Tiling loads and computes.
#include <algorithm>
#include <cmath>

#include "autoscheduler/cost/roofline.h"
#include "autoscheduler/gpu/memory_bound/tiling.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

/// The loads of one patch, and the bytes that each occupies in the L1 cache's bandwidth.
std::pair<double, double> loads_of_patch(const Subject& subject, const Tiling& tiling) {
  const Traffic& traffic = subject.traffic;
  const double bytes = 16 / number(traffic.vector);
  const double vector = number(tiling.staged.empty() ? traffic.aligned : traffic.vector);
  double loads = number(subject.rows.length * std::max<std::int64_t>(subject.rows.terms, 1));
  if (tiling.patch.empty()) return {loads / vector, std::max(vector * bytes, 4.0)};
  const Axis& last = traffic.fine.back();
  for (const Axis& axis : traffic.in_order()) {
    const Slide slide = traffic.slide(axis);
    const std::int64_t results = tiling.patch_along(axis);
    if (subject.rows.length > 1) loads /= number(slide.taps);
    if (axis.name != last.name) loads *= slide.covered(results);
  }
  const Slide slide = traffic.slide(last);
  const std::int64_t width = tiling.patch_along(last);
  const double apart = std::max(number(width) * slide.stride, 1.0);
  const double each = std::min(vector, number(floor_power(std::lround(apart))));
  const double in_line = std::ceil(slide.span(width) / each) + (slide.taps > 2 && each > 1 ? 1 : 0);
  // A warp's load takes a cycle for each line that it spans, and an unaligned one spans one more.
  return {loads * std::min(in_line, slide.covered(width)), apart * bytes + (each == 1 ? 4 : 0)};
}

}  // namespace

double rough_seconds_for(const Subject& subject, const Tiling& tiling) {
  constexpr double kSetUpInstructions = 40;
  const auto& [kernel, rows, traffic, is_large] = subject;
  double tiles = number(positions(kernel.shared));
  double patches = 1;
  double threads = number(std::max<std::int64_t>(tiling.row_threads, 1));
  for (const Side& side : tiling.sides) {
    std::int64_t places = 1;
    for (const Axis& axis : side.axes) places *= ceil_div(axis.extent, tiling.patch_along(axis));
    tiles *= number(ceil_div(places, side.tile)) / number(positions(side.axes));
    patches *= number(side.tile);
    threads *= number(std::max<std::int64_t>(side.threads, 1));
  }
  const double results = patches * number(tiling.patch_results()) / tiling.cluster;
  const double share = results / number(positions(kernel.shared));
  if (threads == 1) threads = std::clamp(results * number(rows.length) / 16, 32.0, 256.0);

  const std::int64_t rolled = tiling.roll ? std::ssize(tiling.roll->joined) : 0;
  const double passes = tiling.along == 0 ? 1 : number(rows.passes - rolled);
  const double row_bytes = number(rows.length) * 16 / number(traffic.vector);
  const double bytes =
      bytes_moved(kernel) + (passes - 1) * row_bytes * number(positions(kernel.shared));
  const auto [loads, load_bytes] = loads_of_patch(subject, tiling);
  const double all_loads = passes * loads * patches / tiling.cluster;
  double work = kSetUpInstructions * threads + 2 * all_loads;
  for (const Member& member : kernel.members) {
    work += share * member.work.elements() * member.work.terms() *
            std::max(arithmetic_in(member.work.values), 1.0);
  }
  return rough_seconds({.tiles = tiles * tiling.cluster,
                        .dram_bytes = bytes,
                        .l2_bytes = share * bytes,
                        .shared_bytes = all_loads * load_bytes,
                        .instructions = work},
                       kernel.scheduled->target.gpu);
}

}  // namespace tw::autoscheduler::gpu::memory_bound
