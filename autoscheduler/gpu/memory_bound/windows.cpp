#include "autoscheduler/gpu/memory_bound/windows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autoscheduler/gpu/memory_bound/memory_bound_model.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::inner_of;
using sched::outer_of;

constexpr std::int64_t kMostTaps = 128;
constexpr std::int64_t kLongestStride = 4;
constexpr std::int64_t kPatchThreads = 128;
constexpr std::int64_t kMostResults = 32;
constexpr std::int64_t kMostWindowPoints = 1024;
constexpr std::int64_t kThreadsPerSide = 2;

/// How the window moves along one of the root's axes.
struct Slide {
  std::int64_t taps = 1;
  double stride = 1;

  [[nodiscard]] double covered_by(std::int64_t results) const {
    return std::min(number(results - 1) * stride + number(taps), number(results * taps));
  }
};

struct Window {
  std::vector<Slide> slides;  ///< How the window moves along each shared axis.
  std::int64_t taps = 1;
  bool has_weights = false;
  double instructions = 0;  ///< The instructions for each result.
};

/// The window of the last member's reduction, if `read` slides, as x(2 * i + r) does for r < 3.
std::optional<Window> summed_window(const FusionGroup& kernel, const Access& read) {
  const Member& member = kernel.members.back();
  const Axes taps = reduced_axes(member.work);
  Window window{.taps = positions(taps), .has_weights = member.work.reads.size() > 1};
  window.instructions = number(window.taps) * std::max(arithmetic_in(member.work.values), 1.0);
  for (const Axis& axis : kernel.shared) {
    const std::int64_t step = read.stride(member.follows.at(axis.name));
    const auto tap = std::ranges::find_if(taps, [&](const Axis& one) {
      const std::int64_t own = read.stride(one.name);
      return one.extent > 1 && own > 0 && own != kIrregular && step >= own && step % own == 0 &&
             step / own <= std::min(one.extent, kLongestStride);
    });
    window.slides.push_back(
        tap == taps.end() ? Slide{} : Slide{tap->extent, number(step / read.stride(tap->name))});
  }
  const auto overlaps = [](const Slide& slide) { return number(slide.taps) > slide.stride; };
  if (std::ranges::none_of(window.slides, overlaps)) return {};
  return window;
}

/// The window of an interpolation. It has no reduction, but four or more reads at computed
/// positions, the corners around each result.
std::optional<Window> interpolated_window(const FusionGroup& kernel) {
  constexpr std::int64_t kCorners = 4;
  const Axes& shared = kernel.shared;
  const auto lies_between = [&](const Access& read) {
    return !read.is_gathered && read.stride(shared.back().name) == kIrregular &&
           read.stride(shared.end()[-2].name) == kIrregular;
  };
  const Work& root = kernel.members.front().work;
  if (std::ranges::count_if(root.reads, lies_between) < kCorners) return {};
  Window window{.slides = std::vector<Slide>(shared.size()), .taps = kCorners};
  window.slides.back() = window.slides.end()[-2] = {2, 0.5};
  return window;
}

std::optional<Window> window_of(const FusionGroup& kernel, const Rows& rows) {
  if (kernel.members.size() > 2 || kernel.members.back().is_beside || kernel.grouping ||
      kernel.shared.size() < 2 || !unshared_axes(kernel).empty() || rows.terms != 0 ||
      rows.passes > 1 || rows.longest > kMostTaps ||
      has_cut_reduction(kernel, kernel.members.back().work)) {
    return {};
  }
  if (rows.passes == 0) return interpolated_window(kernel);
  for (const Access& read : kernel.members.back().work.reads) {
    if (std::optional<Window> window = summed_window(kernel, read)) return window;
  }
  return {};
}

class WindowPlanner {
 public:
  WindowPlanner(const FusionGroup& kernel, const Rows& rows, Window window)
      : kernel_(kernel),
        shared_(kernel.shared),
        gpu_(kernel.scheduled->target.gpu),
        rows_(rows),
        window_(std::move(window)) {
    window_.instructions += rows.passes == 0 || kernel.members.size() > 1
                                ? instructions(kernel.members.front().work)
                                : 0;
  }

  std::vector<Candidate> run() {
    if (has_channels_last() && shared_.back().extent >= 32) {
      for (const std::int64_t side : {8, 4}) {
        if (window_.taps <= kLongestWindow) offer_staged(side, 64);
        offer_staged(side, 32);
      }
    }
    if (is_large(kernel_)) offer_patches();
    return std::move(tilings_);
  }

 private:
  using Patch = std::vector<std::int64_t>;  // A thread's results along each shared axis.

  [[nodiscard]] bool slides(std::size_t from_end) const {
    return from_end <= shared_.size() && window_.slides[shared_.size() - from_end].taps > 1;
  }

  [[nodiscard]] bool has_channels_last() const {
    return shared_.size() >= 4 && !slides(1) && slides(2) && slides(3) &&
           shared_.size() == kept_axes(kernel_.members.back().work).size();
  }

  /// Offers patches that are one vector along the last axis, by a few positions along the sliding
  /// axes before it.
  void offer_patches() {
    const std::int64_t widest =
        std::gcd(rows_.vector, known_factor(kernel_.members.front().work, shared_.back()));
    for (std::int64_t width = widest; width >= 1 && 2 * width >= widest; width /= 2) {
      for (const std::int64_t down : {1, 2, 4, 7}) {
        for (const std::int64_t across : {1, 2, 4}) {
          Patch patch(shared_.size(), 1);
          patch.back() = width;
          const std::size_t rows = slides(1) ? 2 : 3;
          if (down > 1 && slides(rows)) patch[patch.size() - rows] = down;
          if (across > 1 && rows == 3 && slides(2)) patch.end()[-2] = across;
          const std::int64_t results = results_of(patch);
          if (results == width * down * across && results <= kMostResults &&
              results * window_.taps <= kMostWindowPoints) {
            // Among patches that are equally memory-bound, the smaller keeps more loads in flight.
            const double size = 1 + 0.002 * number(results);
            tilings_.push_back({steps_for(patch), size * seconds_for(patch)});
          }
        }
      }
    }
  }

  static std::int64_t results_of(const Patch& patch) {
    return std::reduce(patch.begin(), patch.end(), std::int64_t{1}, std::multiplies());
  }

  [[nodiscard]] double covered_by(const Patch& patch) const {
    double elements = number(window_.taps);
    for (std::size_t d = 0; d < patch.size(); ++d) {
      elements *= window_.slides[d].covered_by(patch[d]) / number(window_.slides[d].taps);
    }
    return elements;
  }

  [[nodiscard]] double patches_of(const Patch& patch) const {
    double count = 1;
    for (std::size_t d = 0; d < patch.size(); ++d)
      count *= number(ceil_div(shared_[d].extent, patch[d]));
    return count;
  }

  /// The kernel's time, from one thread's instructions and the cache cycles of its warp's loads.
  [[nodiscard]] double seconds_for(double threads, double instructions, double cycles) const {
    const double per_instruction = threads * 2 / gpu_.scalar_flops;
    const double busy = per_instruction * std::max(1.3 * instructions, 4 * cycles);
    const double memory = bytes_moved(kernel_) / gpu_.bytes_per_second;
    // The tail effect: with few waves of threads, the last wave leaves much of the GPU idle.
    const double tail = 1 + 0.1 * gpu_.multiprocessors * gpu_.threads_per_multiprocessor / threads;
    return kLaunchSeconds + (std::max(memory, busy) + 0.2 * std::min(memory, busy)) * tail;
  }

  [[nodiscard]] double seconds_for(const Patch& patch) const {
    constexpr double kLoadInstructions = 4;
    constexpr double kSetUpInstructions = 40;
    const Slide& last = window_.slides.back();
    const double step = std::max(number(patch.back()) * last.stride, 1.0);
    const double elements = covered_by(patch);
    const double lines = elements / last.covered_by(patch.back());
    const double loads =
        lines * (std::ceil(step / number(rows_.vector)) +
                 (last.taps > 1 ? std::ceil(number(last.taps - 1) / 2 / step) * 2 : 0));
    // A warp's load takes a cycle for each 128 bytes that it spans.
    const auto cycles_at = [&](double stride) {
      return std::clamp(stride * rows_.element_bytes() / 4, 1.0, 32.0);
    };
    const double weights = window_.has_weights ? number(window_.taps) : 0;
    const double own_weights = slides(1) ? 1 : number(patch.back());
    return seconds_for(
        patches_of(patch),
        kSetUpInstructions + number(results_of(patch)) * window_.instructions + elements +
            weights * own_weights + (loads + weights) * kLoadInstructions,
        loads * cycles_at(step) + weights * (slides(1) ? 1 : cycles_at(weights * own_weights)));
  }

  [[nodiscard]] sched::Steps steps_for(const Patch& patch) const {
    sched::Steps steps;
    Script root(steps, kernel_, kernel_.members.front().work);
    Axes places;
    std::vector<std::string> order;
    for (std::size_t d = 0; d < patch.size(); ++d) {
      const std::string& axis = shared_[d].name;
      places.push_back({patch[d] == 1 ? axis : root.split(axis, patch[d])});
      if (patch[d] > 1) order.push_back(inner_of(axis));
    }
    const std::string fused = root.fuse(places);
    const sched::ComputeAt site = root.make_blocks({root.split(fused, kPatchThreads)});
    // With the thread axis last, the window Func's results get the root's register layout, rather
    // than becoming a box in shared memory.
    order.push_back(inner_of(fused));
    if (order.size() > 1) root << sched::Reorder{order};
    root << sched::GpuThreads{inner_of(fused)};
    if (kernel_.members.size() > 1) Script(steps, kernel_, kernel_.members.back().work) << site;
    return steps;
  }

  /// Offers a tiling in which a block stages the input of a square of windows, and any weights, in
  /// shared memory.
  void offer_staged(std::int64_t side, std::int64_t channels) {
    constexpr double kStagingInstructions = 150;
    Patch patch(shared_.size(), 1);
    patch.end()[-3] = patch.end()[-2] = side / kThreadsPerSide;
    patch.back() = channels / 32;
    Patch tile = patch;
    tile.end()[-3] = tile.end()[-2] = side;
    tile.back() = channels;
    const double loads = (covered_by(patch) / number(patch.back())) +
                         (window_.has_weights ? number(window_.taps) : 0);
    const double instructions = kStagingInstructions + loads * number(1 + patch.back()) +
                                number(results_of(patch)) * window_.instructions;
    // Without weights to reuse, staging gains too little to pay for its barrier.
    const double barrier = window_.has_weights ? 1 : 1.1;
    const double half_lines = channels < 64 ? 1.04 : 1;
    tilings_.push_back({staged_steps(side, channels),
                        barrier * half_lines *
                            seconds_for(patches_of(tile) * kPatchThreads, instructions, loads)});
  }

  [[nodiscard]] sched::Steps staged_steps(std::int64_t side, std::int64_t channels) const {
    sched::Steps steps;
    const std::vector<std::string> tiled = names_of({shared_.end() - 3, shared_.end()});
    std::vector<std::string> blocks = names_of({shared_.begin(), shared_.end() - 3});
    for (const std::string& axis : tiled) blocks.push_back(outer_of(axis));
    Script root(steps, kernel_, kernel_.members.front().work);
    root << sched::Tile{tiled, {side, side, channels}};
    const sched::ComputeAt site = root.make_blocks(blocks);
    for (const std::string& axis : tiled) {
      const bool is_side = axis != tiled.back();
      const std::int64_t threads = is_side ? kThreadsPerSide : 32;
      root << sched::GpuThreads{inner_of(axis), threads}
           << sched::Vectorize{inner_of(axis), (is_side ? side : channels) / threads};
    }
    const Member& member = kernel_.members.back();
    Script window(steps, kernel_, member.work);
    std::string place = site.axis;
    if (kernel_.members.size() > 1) {
      // A stage step needs a loop of the window Func. A block has one position of the first axis,
      // so splitting that axis by 1 gives a loop that runs once.
      window << site;
      place = window.split(member.follows.at(shared_.front().name), 1);
    }
    std::set<std::string> staged;
    for (const Access& read : member.work.reads) {
      if (staged.insert(read.tensor).second) window << sched::Stage{read.tensor, place};
    }
    return steps;
  }

  const FusionGroup& kernel_;
  const Axes& shared_;
  const sched::Gpu& gpu_;
  const Rows& rows_;
  Window window_;
  std::vector<Candidate> tilings_;
};

}  // namespace

std::vector<Candidate> window_tilings(const FusionGroup& kernel) {
  const Rows rows = rows_of(kernel);
  const std::optional<Window> window = window_of(kernel, rows);
  return window ? WindowPlanner(kernel, rows, *window).run() : std::vector<Candidate>{};
}

}  // namespace tw::autoscheduler::gpu
