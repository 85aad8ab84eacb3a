#include "autoscheduler/gpu/memory_bound/flat_butterflies.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/cost/roofline.h"
#include "schedules/analysis/butterflies.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace flat {
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kMostThreads = 1024;
/// A pass takes all the rows of its block through registers, and needs as many again for its work.
constexpr std::int64_t kMostBytes = 81920;
/// A root with more results or loads than these for each thread computes them in a loop, so that it
/// needs no more registers than a pass does.
constexpr std::int64_t kMostHeld = 24;
constexpr std::int64_t kMostLoadsHeld = 40;
constexpr std::int64_t kMostUnrolled = 8;
/// A last axis as short as that of a complex number's two parts stays within a thread.
constexpr std::int64_t kLongestInAThread = 4;

struct Tiling {
  std::int64_t rows = 1;
  std::int64_t threads = kWarp;
  /// Whether neighbouring threads of the inner passes lie along the first of a pass's own axes
  /// rather than the last. The two orders meet different bank conflicts.
  bool is_transposed = false;
};

bool is_pass(const Member& member) { return sched::is_butterfly(*member.work.definition); }

/// `axes` of `work`, less the one that chooses among a butterfly's results.
Axes without_choice(Axes axes, const Work& work) {
  const std::optional<std::string> choice = sched::butterfly_axis(*work.definition);
  std::erase_if(axes, [&](const Axis& axis) { return axis.name == choice; });
  return axes;
}

/// The bytes of one row of the largest pass.
std::int64_t row_bytes(const FusionGroup& kernel) {
  std::int64_t most = 1;
  for (const Member& member : kernel.members | std::views::drop(1)) {
    std::int64_t bytes = 0;
    for (const ir::Expr& value : member.work.values) bytes += ir::bytes_of(value->type);
    most = std::max(most, bytes * std::min(most_positions(own_axes(kernel, member)), kMostBytes));
  }
  return most;
}

/// How many rows a block can hold, with room for padding.
std::int64_t most_rows(const FusionGroup& kernel) {
  const std::int64_t shared = kernel.scheduled->target.gpu.shared_bytes_per_block;
  return std::min(kMostBytes, shared * 4 / 5) / row_bytes(kernel);
}

/// The largest tensor that `member` reads from global memory, if that is no mere table.
const Access* streamed_read(const FusionGroup& kernel, const Member& member) {
  const Access* largest = nullptr;
  double most = member.work.elements() / 8;
  for (const Access& read : member.work.reads) {
    const auto computes = [&](const Member& it) { return it.work.definition->name == read.tensor; };
    if (std::ranges::any_of(kernel.members, computes)) return nullptr;
    const double elements = elements_in(kernel.scheduled->program, read.tensor);
    if (elements <= most) continue;
    largest = &read;
    most = elements;
  }
  return largest;
}

class Planner {
 public:
  explicit Planner(const FusionGroup& kernel)
      : kernel_(kernel), root_(kernel.members.front().work), rows_(kernel.shared) {
    const Member& first = kernel.members.back();
    const Access* read = streamed_read(kernel, first);
    const auto is_strided = [&](const Axis& axis) {
      const std::int64_t stride = read != nullptr ? read->stride(first.follows.at(axis.name)) : 0;
      return stride != 1 && stride != 2;
    };
    rows_are_adjacent_ = !std::ranges::stable_partition(rows_, is_strided).empty() ||
                         std::ranges::any_of(rows_, [&](const Axis& axis) {
                           return axis.extent > 1 && root_.store.stride(axis.name) <= 2;
                         });
    for (const Member& member : kernel.members) {
      if (!is_pass(member)) continue;
      const std::int64_t count = positions(without_choice(own_axes(kernel, member), member.work));
      fewest_ = std::min(fewest_, count);
      most_ = std::max(most_, count);
    }
  }

  std::vector<Candidate> run() const {
    std::vector<Candidate> found;
    for (const std::int64_t rows : row_counts()) {
      std::set<std::int64_t> teams;
      for (const std::int64_t count : {fewest_, most_})
        teams.insert(std::min(ceil_div(rows * count, kWarp) * kWarp, kMostThreads));
      for (const std::int64_t threads : teams) {
        found.push_back(candidate({rows, threads}));
        if (kernel_.members.size() > 2) found.push_back(candidate({rows, threads, true}));
      }
    }
    return found;
  }

 private:
  /// Enough rows for 64 to 256 threads or, where rows are adjacent in memory, for whole sectors.
  [[nodiscard]] std::set<std::int64_t> row_counts() const {
    const Axes row = unshared_axes(kernel_);
    if (!std::ranges::all_of(row, &Axis::is_constant)) return {1};
    const std::int64_t most =
        std::min(floor_power(most_rows(kernel_)), ceil_power(positions(rows_)));
    std::set<std::int64_t> counts;
    for (const std::int64_t times : {1, 2, 4}) {
      const std::int64_t rows = ceil_power(ceil_div(2 * kWarp * times, fewest_));
      counts.insert(std::min(std::max(rows, rows_are_adjacent_ ? 4 * times : 1), most));
    }
    return counts;
  }

  [[nodiscard]] Candidate candidate(const Tiling& tiling) const {
    sched::Steps steps;
    const sched::ComputeAt site = tile_root(tiling, steps);
    for (const Member& member : kernel_.members | std::views::drop(1)) {
      Script script(steps, kernel_, member.work);
      script << site;
      spread(script, script.fuse(thread_order(member, tiling)), tiling);
    }
    const double tiles = number(ceil_div(positions(rows_), tiling.rows));
    return {steps, rough_seconds({.tiles = tiles, .dram_bytes = bytes_moved(kernel_)},
                                 kernel_.scheduled->target.gpu)};
  }

  /// The axes of a pass, with the one along which neighbouring threads lie last.
  [[nodiscard]] Axes thread_order(const Member& member, const Tiling& tiling) const {
    Axes axes = without_choice(member.work.axes, member.work);
    if (const Access* read = streamed_read(kernel_, member)) return in_memory_order(axes, *read);
    const Axes own = own_axes(kernel_, member);
    const auto rest = std::ranges::stable_partition(
        axes, [&](const Axis& axis) { return !has_axis(own, axis.name); });
    if (tiling.is_transposed) std::ranges::reverse(rest);
    return axes;
  }

  /// Gives a block `tiling.rows` rows, from the last of the shared axes outward.
  sched::ComputeAt tile_root(const Tiling& tiling, sched::Steps& steps) const {
    Script root(steps, kernel_, root_);
    if (kernel_.grouping) root << *kernel_.grouping;
    Axes tile = without_choice(root_.axes, root_);
    std::vector<std::string> blocks;
    std::int64_t left = tiling.rows;
    for (const Axis& axis : std::views::reverse(rows_)) {
      const auto own = std::ranges::find(tile, axis.name, &Axis::name);
      if (axis.is_constant && axis.extent <= left) {
        left /= axis.extent;
      } else if (left > 1) {
        blocks.insert(blocks.begin(), root.split(axis.name, left));
        *own = {sched::inner_of(axis.name), left, true, false, left};
        left = 1;
      } else {
        blocks.insert(blocks.begin(), axis.name);
        tile.erase(own);
      }
    }
    const sched::ComputeAt site = root.make_blocks(blocks);
    if (!is_pass(kernel_.members.front()) && tile.size() > 1 &&
        tile.back().most <= kLongestInAThread && !has_axis(rows_, tile.back().name)) {
      tile.pop_back();
    }
    if (tile.empty()) return site;
    std::string points = root.fuse(tile);
    const std::int64_t each = ceil_div(most_positions(tile), tiling.threads);
    const std::int64_t rounds = ceil_div(each * std::ssize(root_.reads), kMostLoadsHeld);
    // A loop that runs past the last of several rows would make each pass compute one more.
    if (each > kMostHeld || (tiling.rows == 1 && rounds > 1)) {
      const std::int64_t held = std::min(ceil_div(each, rounds), kMostHeld);
      const std::string loop = root.split(points, held * tiling.threads);
      if (rounds <= kMostUnrolled && std::ranges::all_of(tile, &Axis::is_constant))
        root << sched::Unroll{loop};
      points = sched::inner_of(points);
    }
    spread(root, points, tiling);
    return site;
  }

  static void spread(Script& script, const std::string& axis, const Tiling& tiling) {
    script << sched::Vectorize{axis, 1} << sched::GpuThreads{axis, tiling.threads};
  }

  const FusionGroup& kernel_;
  const Work& root_;
  Axes rows_;  ///< The shared axes. One along which the first pass reads contiguously is last.
  bool rows_are_adjacent_ = false;
  /// The butterflies in one row of the passes that have the fewest and the most.
  std::int64_t fewest_ = ir::kUnbounded;
  std::int64_t most_ = 1;
};

/// A butterfly that has a kernel to itself needs no rows: each thread takes one.
std::vector<Candidate> lone_tilings(const FusionGroup& kernel) {
  const Work& work = kernel.members.front().work;
  std::vector<Candidate> found;
  for (const std::int64_t threads : {128, 64}) {
    sched::Steps steps;
    Script script(steps, kernel, work);
    const Axes axes = without_choice(work.axes, work);
    if (axes.empty()) {
      script.make_blocks({});
      return {{steps}};
    }
    const std::string all = script.fuse(axes);
    script.make_blocks({script.split(all, threads)});
    script << sched::Vectorize{sched::inner_of(all), 1} << sched::GpuThreads{sched::inner_of(all)};
    found.push_back({steps});
  }
  return found;
}

}  // namespace
}  // namespace flat

bool suits_flat_tilings(const FusionGroup& kernel) {
  const ir::Definition& root = *kernel.members.front().work.definition;
  const auto is_apart = [](const Member& member) { return has_results_apart(member.work); };
  return !root.reduction &&
         std::ranges::all_of(kernel.members | std::views::drop(1), flat::is_pass) &&
         std::ranges::any_of(kernel.members, is_apart);
}

bool fits_flat_tilings(const FusionGroup& kernel) {
  // A root that broadcasts a row to many more results needs more blocks than there are rows.
  constexpr std::int64_t kMostResultsOfAByte = 2;
  return flat::most_rows(kernel) >= 1 &&
         positions(unshared_axes(kernel)) <= kMostResultsOfAByte * flat::row_bytes(kernel);
}

std::vector<Candidate> flat_tilings(const FusionGroup& kernel) {
  return kernel.members.size() == 1 ? flat::lone_tilings(kernel) : flat::Planner(kernel).run();
}

}  // namespace tw::autoscheduler::gpu::memory_bound
