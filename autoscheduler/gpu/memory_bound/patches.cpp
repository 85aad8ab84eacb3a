// Tilings of sliding windows, as in pooling, depthwise convolution and interpolation. Each thread
// computes a patch of neighbouring results, whose overlapping windows share their loads.
#include <algorithm>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/memory_bound/tilings.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

constexpr std::int64_t kPatchThreads = 128;

/// A patch with too many terms loops over its window, which keeps the code short.
std::int64_t terms_at_once(const Subject& subject, std::int64_t results) {
  constexpr std::int64_t kMostTerms = 1024;
  return subject.rows.longest > kMostTerms / results ? kMostTerms / 2 / results : 0;
}

/// Adds patches of `width` results along the contiguous axis, by a few along the axes `others`.
void add_patches(const Subject& subject, const Axes& others, std::int64_t width,
                 std::vector<Tiling>& tilings) {
  constexpr std::int64_t kMostResults = 32;
  const Traffic& traffic = subject.traffic;
  using Sizes = std::pair<std::int64_t, std::int64_t>;
  for (const auto& [far, near] : {Sizes{1, 1}, {1, 2}, {1, 4}, {1, 7}, {2, 2}, {2, 4}, {7, 1}}) {
    const std::int64_t results = far * near * width;
    const std::size_t rank = far > 1 ? 2 : near > 1 ? 1 : 0;
    if (rank > others.size() || results == 1 || results > kMostResults) continue;
    Tiling tiling{.patch = {{traffic.fine.back().name, width}},
                  .along = terms_at_once(subject, results)};
    if (rank > 0) tiling.patch[others.back().name] = near;
    if (rank > 1) tiling.patch[others.end()[-2].name] = far;
    // A thread with few loads takes two patches, to have more bytes in flight.
    const std::int64_t repeats = traffic.is_large && results * subject.rows.length <= 32 ? 2 : 1;
    tiling.sides = {{traffic.in_order(), kPatchThreads * repeats, kPatchThreads}};
    if (traffic.turns) {
      tiling.sides = two_sides(traffic, tiling, 2 * kPatchThreads, traffic.line() / width);
      for (Side& side : tiling.sides) side.threads = side.tile;
    }
    tilings.push_back(tiling);
  }
}

/// Adds tilings in which a block stages its input and any weights. A warp lies along the contiguous
/// axis with patches of `width`, and four warps share the axes `others`, or else that axis too.
void add_staged(const Subject& subject, const Axes& others, std::int64_t width,
                std::vector<Tiling>& tilings) {
  const Axis& last = subject.traffic.fine.back();
  std::set<std::string> tensors;
  for (const Access& read : subject.kernel.members.back().work.reads) tensors.insert(read.tensor);
  for (const std::int64_t side : {4, 2}) {
    Tiling tiling{.patch = {{last.name, width}}, .staged = {tensors.begin(), tensors.end()}};
    std::int64_t results = width;
    for (const Axis& axis : others) {
      tiling.sides.push_back({{axis}, 4 / std::ssize(others), 4 / std::ssize(others)});
      results *= tiling.patch[axis.name] = side;
    }
    const std::int64_t lanes = others.empty() ? kPatchThreads : 32;
    tiling.sides.push_back({{last}, lanes, lanes});
    tiling.along = terms_at_once(subject, results);
    tilings.push_back(tiling);
  }
}

}  // namespace

Axes taps_of(const Work& work) {
  constexpr std::int64_t kMostTaps = 64;
  const std::vector<const ir::Read*> reads = reads_in(work.values);
  const auto slides = [&](const Axis& tap, const ir::Index& index) {
    return ir::uses(index, tap.name) && std::ranges::any_of(work.axes, [&](const Axis& axis) {
             return axis.reduces && axis.extent >= tap.extent && ir::uses(index, axis.name);
           });
  };
  Axes taps = kept_axes(work);
  std::erase_if(taps, [&](const Axis& tap) {
    return tap.most > kLongestWindow || std::ranges::none_of(reads, [&](const ir::Read* read) {
             return std::ranges::any_of(read->indices, [&](auto& it) { return slides(tap, it); });
           });
  });
  const bool are_few =
      most_positions(taps) <= kMostTaps && 4 * number(positions(taps)) <= work.terms();
  return are_few ? taps : Axes{};
}

std::vector<Tiling> tap_tilings(const Subject& subject) {
  constexpr std::int64_t kMostSums = 100;
  const Work& sum = subject.kernel.members.front().work;
  const Axes taps = taps_of(sum);
  if (taps.empty() || subject.kernel.members.size() > 1) return {};
  Tiling base;
  for (const Axis& tap : taps) base.patch[tap.name] = tap.most;
  const Axis channels = kept_axes(sum).back();
  const auto is_along_channels = [&](const Access& read) {
    return read.stride(channels.name) == 1;
  };
  std::vector<Tiling> tilings;
  if (has_axis(taps, channels.name) || std::ranges::none_of(sum.reads, is_along_channels)) {
    for (const std::int64_t each : {8, 4, 2}) {
      Tiling& tiling = tilings.emplace_back(base);
      tiling.row_threads = kPatchThreads;
      tiling.along = kPatchThreads * each;
    }
    return tilings;
  }
  // A thread walks along a line of the image, so that it loads a pixel once for a row of taps.
  const std::int64_t widest =
      std::min(subject.traffic.vector, floor_power(kMostSums / positions(taps)));
  for (const std::int64_t width : {widest, std::max<std::int64_t>(widest / 2, 1)}) {
    const std::int64_t lanes =
        std::min<std::int64_t>(ceil_power(ceil_div(channels.extent, width)), 32);
    for (const std::int64_t along : {4, 7, 2}) {
      Tiling& tiling = tilings.emplace_back(base);
      tiling.patch[channels.name] = width;
      tiling.sides = {{{channels}, lanes, lanes}};
      tiling.lines = kPatchThreads / lanes;
      tiling.along = along;
    }
  }
  return tilings;
}

std::vector<Tiling> patch_tilings(const Subject& subject) {
  const auto& [kernel, rows, traffic, multiprocessors] = subject;
  if (traffic.sliding.empty() || kernel.members.size() > 2 || kernel.members.back().is_beside ||
      kernel.grouping || !unshared_axes(kernel).empty() || rows.terms != 0 || rows.passes > 1 ||
      has_cut_reduction(kernel, kernel.members.back().work)) {
    return {};
  }
  Axes others = traffic.sliding;
  if (traffic.slides_finely()) others.pop_back();
  std::vector<Tiling> tilings;
  // An interpolation writes more than it reads, so its patch is as wide as a vector of results.
  const std::int64_t widest =
      rows.passes == 0 ? traffic.vector : traffic.aligned * (others.empty() ? 2 : 1);
  for (std::int64_t width = widest; width >= 1 && 4 * width >= widest; width /= 2) {
    add_patches(subject, others, width, tilings);
  }
  // Staging pays for channels-last data, and aligns rows that are ragged in global memory.
  const bool is_ragged = traffic.slides_finely() && traffic.aligned < 4 && others.size() < 2;
  const bool has_channels = !traffic.slides_finely() && others.size() == 2;
  if ((is_ragged || has_channels) && !traffic.turns && rows.passes == 1 &&
      traffic.fine.back().extent >= 32 && !has_axis(traffic.sliding, kernel.shared.front().name)) {
    for (const int width : {2, 1})
      add_staged(subject, others, width * (is_ragged ? 4 : 1), tilings);
  }
  return tilings;
}

}  // namespace tw::autoscheduler::gpu::memory_bound
