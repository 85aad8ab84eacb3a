// Tilings of sliding windows, as in pooling, depthwise convolution and interpolation. Each thread
// computes a patch of neighbouring results, whose overlapping windows share their loads.
#include <algorithm>
#include <ranges>

#include "autoscheduler/gpu/memory_bound/tilings.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

constexpr std::int64_t kPatchThreads = 128;
constexpr std::int64_t kMostResults = 32;
/// A patch with more terms than this loops over its window, which keeps the code short.
constexpr std::int64_t kMostTerms = 1024;

class PatchTilings {
 public:
  explicit PatchTilings(const Subject& subject)
      : subject_(subject), traffic_(subject.traffic), last_(traffic_.fine.back()) {
    const Axes axes = traffic_.in_order();
    for (const Axis& axis : axes | std::views::reverse | std::views::drop(1)) {
      if (overlaps(axis) && sliding_.size() < 2) sliding_.push_back(axis);
    }
  }

  std::vector<Tiling> run() {
    // Small windows that only adjoin still gain from a patch, whose loads are wider.
    const bool adjoins = traffic_.slides.contains(last_.name) && subject_.rows.length <= 16;
    if (!adjoins && !overlaps(last_) && sliding_.empty()) return {};
    for (std::int64_t width = 8; width >= 1; width /= 2) {
      if (overlaps(last_) ? width < 2 * last_.extent : width <= traffic_.aligned)
        add_patches(width);
    }
    keep_best();
    if (!traffic_.turns) add_staged();
    return std::move(tilings_);
  }

 private:
  [[nodiscard]] bool overlaps(const Axis& axis) const { return traffic_.slide(axis).overlaps(); }

  /// Adds patches of `width` along the contiguous axis, by a few results along the sliding axes.
  void add_patches(std::int64_t width) {
    for (const std::int64_t near : {1, 2, 4, 7}) {
      for (const std::int64_t far : {1, 2, 4, 7}) {
        Tiling tiling{.patch = {{last_.name, width}}};
        if (!sliding_.empty()) tiling.patch[sliding_[0].name] = near;
        if (sliding_.size() > 1) tiling.patch[sliding_[1].name] = far;
        const std::int64_t results = tiling.patch_results();
        if (results != width * near * far || results == 1 || results > kMostResults) continue;
        lay_threads(tiling);
        tilings_.push_back(with_loop(tiling));
      }
    }
  }

  void lay_threads(Tiling& tiling) const {
    if (!traffic_.turns) {
      // A thread with few loads takes two patches, to have more bytes in flight.
      const std::int64_t terms = tiling.patch_results() * subject_.rows.length;
      const std::int64_t repeats = subject_.is_large && terms <= 32 ? 2 : 1;
      tiling.sides = {{traffic_.in_order(), kPatchThreads * repeats, kPatchThreads}};
      return;
    }
    tiling.sides =
        two_sides(traffic_, tiling, 2 * kPatchThreads,
                  std::max<std::int64_t>(8 * traffic_.vector / tiling.patch_along(last_), 8));
    for (Side& side : tiling.sides) side.threads = side.tile;
  }

  [[nodiscard]] Tiling with_loop(Tiling tiling) const {
    const std::int64_t results = tiling.patch_results();
    if (results * subject_.rows.longest > kMostTerms) tiling.along = kMostTerms / 2 / results;
    return tiling;
  }

  /// Keeps the best three patches of each size, and of those the best few.
  void keep_best() {
    constexpr std::size_t kMostPatches = 9;
    std::multimap<double, Tiling> ranked;
    for (Tiling& tiling : tilings_) {
      const double seconds = rough_seconds_for(subject_, tiling);
      ranked.emplace(seconds, std::move(tiling));
    }
    tilings_.clear();
    std::map<std::int64_t, int> taken;
    for (Tiling& tiling : std::views::values(ranked)) {
      if (++taken[ceil_power(tiling.patch_results())] > 3 || tilings_.size() == kMostPatches)
        continue;
      tilings_.push_back(std::move(tiling));
    }
  }

  /// Adds tilings in which a block stages the box that its windows cover, and any weights. That
  /// pays for channels-last data, and for rows that are not aligned for vector loads.
  void add_staged() {
    const bool has_channels = !traffic_.slides.contains(last_.name) && last_.extent >= 32;
    const bool is_ragged = overlaps(last_) && traffic_.aligned < 4;
    const Axis& first = subject_.kernel.shared.front();
    const bool has_loop =
        first.name != last_.name && !has_axis(sliding_, first.name) && subject_.rows.passes == 1;
    if (!has_loop || !(has_channels || is_ragged)) return;
    if (is_ragged && sliding_.size() > 1) sliding_.resize(1);
    for (const std::int64_t results : {4, 2}) {
      for (const std::int64_t width : {2, 1}) {
        Tiling tiling{.patch = {{last_.name, has_channels ? width : 4 * width}}};
        std::int64_t lanes = sliding_.empty() ? kPatchThreads : 32;
        if (is_ragged) lanes = std::min(lanes, ceil_power(ceil_div(last_.extent, 4 * width)));
        for (const Axis& axis : std::views::reverse(sliding_)) {
          const std::int64_t threads = std::min(sliding_.size() > 1 ? 2 : kPatchThreads / lanes,
                                                ceil_power(ceil_div(axis.extent, results)));
          tiling.patch[axis.name] = results;
          tiling.sides.push_back({{axis}, threads, threads});
        }
        tiling.sides.push_back({{last_}, lanes, lanes});
        for (const Access& read : subject_.kernel.members.back().work.reads) {
          if (std::ranges::count(tiling.staged, read.tensor) == 0)
            tiling.staged.push_back(read.tensor);
        }
        tilings_.push_back(with_loop(tiling));
      }
    }
  }

  const Subject& subject_;
  const Traffic& traffic_;
  const Axis& last_;  ///< The axis along which the windows' input is contiguous.
  Axes sliding_;      ///< Up to two more axes along which windows overlap, the finest first.
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Tiling> patch_tilings(const Subject& subject) {
  const auto& [kernel, rows, traffic, is_large] = subject;
  if (kernel.members.size() > 2 || kernel.members.back().is_beside || kernel.grouping ||
      traffic.fine.empty() || !unshared_axes(kernel).empty() || rows.terms != 0 ||
      rows.passes > 1 || has_cut_reduction(kernel, kernel.members.back().work) ||
      (traffic.step > 8 * traffic.vector && traffic.step != kIrregular)) {
    return {};
  }
  return PatchTilings(subject).run();
}

}  // namespace tw::autoscheduler::gpu::memory_bound
