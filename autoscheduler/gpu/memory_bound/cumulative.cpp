#include "autoscheduler/gpu/memory_bound/cumulative.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "autoscheduler/gpu/memory_bound/tiling.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/scan_items.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

/// The root's only axis that is not shared and has more than one position.
std::optional<Axis> scanned_axis(const FusionGroup& kernel) {
  const Work& root = kernel.members.front().work;
  Axes left = root.axes;
  std::erase_if(left, [&](const Axis& axis) {
    return has_axis(kernel.shared, axis.name) || (axis.most <= 1 && axis.name != root.cumulative);
  });
  return left.size() == 1 ? std::optional(left.front()) : std::nullopt;
}

/// Whether all members read each other along `axis`, in one direction.
bool are_in_step(const FusionGroup& kernel, const Axis& axis) {
  // For each member that has been reached: its own axis, and whether that runs against the root's.
  std::map<std::string, std::pair<std::string, bool>> walks;
  std::set<bool> directions;
  walks[kernel.members.front().work.definition->name] = {axis.name, false};
  for (const Member& reader : kernel.members) {
    const ir::Definition& func = *reader.work.definition;
    if (!walks.contains(func.name)) return false;
    const auto [name, is_reversed] = walks.at(func.name);
    if (!reader.work.cumulative.empty()) directions.insert(is_reversed);
    const std::vector<ir::Symbol> axes = sched::all_axes(func);
    const ir::Symbol& own = *std::ranges::find(axes, name, &ir::Symbol::name);
    for (const Member& member : kernel.members | std::views::drop(1)) {
      const ir::Definition& producer = *member.work.definition;
      const std::size_t d = ir::cumulative_of(producer)->dimension;
      for (const ir::Read* read : reads_of(reader.work.values, producer.name)) {
        const bool mirrors = read->indices[d] == own.extent() - 1 - own;
        if (producer.axes[d].extent() != own.extent() || !(mirrors || read->indices[d] == own))
          return false;
        const std::pair walk(member.work.cumulative, is_reversed != mirrors);
        if (walks.try_emplace(producer.name, walk).first->second != walk) return false;
      }
    }
  }
  return directions.size() == 1;
}

struct ScanTiling {
  std::int64_t rows = 1;
  std::int64_t along = 1;
  bool looks_back = false;
  bool is_by_thread = false;  ///< Each thread takes whole rows.

  auto operator<=>(const ScanTiling&) const = default;
};

class ScanPlanner {
 public:
  explicit ScanPlanner(const FusionGroup& kernel)
      : kernel_(kernel),
        subject_{kernel},
        traffic_(subject_.traffic),
        axis_(*scanned_axis(kernel)) {
    for (const Member& member : kernel.members) {
      if (member.work.cumulative.empty()) continue;
      words_ = std::max(words_, sched::words_of(member.work.definition->reduction->combiner));
    }
  }

  [[nodiscard]] std::vector<Candidate> run() const {
    std::set<ScanTiling> tilings;
    for (const std::int64_t size : kSizes) {
      if (size * words_ > kMostWords && size > kSizes.front()) continue;
      for (const std::int64_t rows : rows_for(size)) add_tilings(size, rows, tilings);
    }
    const bool is_unbounded = !axis_.is_constant && axis_.most > kLongRow;
    if (is_unbounded && positions(kernel_.shared) < subject_.multiprocessors &&
        std::ranges::any_of(tilings, &ScanTiling::looks_back)) {
      // A call with a long row would leave most of the GPU idle.
      std::erase_if(tilings, [](const ScanTiling& tiling) { return !tiling.looks_back; });
    }
    std::vector<Candidate> candidates;
    candidates.reserve(tilings.size());
    // No rough time ranks these tilings, since they are few enough for the cost model to see all.
    const double seconds = bytes_moved(kernel_) / kernel_.scheduled->target.gpu.bytes_per_second;
    for (const ScanTiling& tiling : tilings)
      candidates.push_back({steps_of(tiling), seconds + kLaunchSeconds});
    return candidates;
  }

 private:
  static constexpr std::array<std::int64_t, 4> kSizes = {1024, 2048, 4096, 8192};
  static constexpr std::int64_t kMostWords = 16384;  // Of a tile: 64 registers for each thread.
  static constexpr std::int64_t kWordsLookingBack = 8192;
  static constexpr std::int64_t kLongRow = 1 << 18;
  static constexpr std::int64_t kMostRowsLookingBack = 16;

  /// Whether memory is contiguous across the rows, as in a scan down the columns of a matrix.
  [[nodiscard]] bool has_columns() const {
    return traffic_.run == 1 && !traffic_.fine.empty() && traffic_.step <= traffic_.line();
  }

  /// The length of a tile that holds a typical row whole.
  [[nodiscard]] std::int64_t whole_row() const {
    return axis_.is_constant
               ? axis_.extent
               : std::min(ceil_power(axis_.extent), std::max<std::int64_t>(axis_.most, 1));
  }

  /// The numbers of rows to try in a tile of `size` elements.
  [[nodiscard]] std::set<std::int64_t> rows_for(std::int64_t size) const {
    const std::int64_t whole = floor_power(size / whole_row());
    if (!has_columns()) return {std::min(whole, ceil_power(positions(kernel_.shared)))};
    std::set<std::int64_t> counts;
    const std::int64_t columns = positions(traffic_.fine);
    for (const std::int64_t vectors : {2, 8, 32}) {
      const std::int64_t rows = std::max(std::min(vectors * traffic_.vector, columns), whole);
      counts.insert(std::min(rows, ceil_power(positions(kernel_.shared))));
    }
    return counts;
  }

  void add_tilings(std::int64_t size, std::int64_t rows, std::set<ScanTiling>& tilings) const {
    const std::int64_t length = floor_power(size / rows);
    const bool is_whole = whole_row() <= length + length / 2;
    const ScanTiling tiling{rows, is_whole ? whole_row() : length};
    tilings.insert(tiling);
    if (!has_columns() && axis_.most <= kLongestWindow && rows >= 32)
      tilings.insert({rows, tiling.along, false, true});
    const bool are_few = positions(kernel_.shared) < 8 * subject_.multiprocessors * rows;
    // A block that looks back holds its tile while it waits. Where there are many tiles, only the
    // largest keep enough bytes in flight.
    const bool are_many =
        positions(kernel_.shared) * axis_.extent >= 8 * subject_.multiprocessors * size;
    const bool fits = size * words_ <= kWordsLookingBack || size == kSizes.front();
    if (are_few && !axis_.reduces && axis_.most > 2 * length && rows <= kMostRowsLookingBack &&
        fits && (!are_many || 2 * size * words_ > kWordsLookingBack)) {
      tilings.insert({rows, length, true});
    }
  }

  [[nodiscard]] sched::Steps steps_of(const ScanTiling& tiling) const {
    sched::Steps steps;
    Script root(steps, kernel_, kernel_.members.front().work);
    // Fusing axes costs divisions, so a tile spans only the finest run if that is long enough.
    const Axes side = positions(traffic_.fine) >= tiling.rows ? traffic_.fine : traffic_.in_order();
    std::vector<std::string> blocks;
    for (const Axis& axis : kernel_.shared) {
      if (!has_axis(side, axis.name)) blocks.push_back(axis.name);
    }
    const bool is_cut = axis_.most > tiling.along;
    const std::string tiles = is_cut ? root.split(axis_.name, tiling.along) : "";
    if (tiling.looks_back) blocks.push_back(tiles);
    if (!side.empty()) {
      const std::string rows = root.fuse(side);
      blocks.push_back(tiling.rows > 1 ? root.split(rows, tiling.rows) : rows);
      if (tiling.is_by_thread)
        root << sched::GpuThreads{sched::inner_of(rows), std::min<std::int64_t>(tiling.rows, 256)};
    }
    sched::ComputeAt site = root.make_blocks(blocks);
    if (is_cut) site.axis = tiles;
    for (const Member& member : kernel_.members) {
      Script script(steps, kernel_, member.work);
      if (&member != kernel_.members.data()) script << site;
      if (tiling.looks_back && !member.work.cumulative.empty())
        script << sched::LookBack{tiling.along};
    }
    return steps;
  }

  const FusionGroup& kernel_;
  const Subject subject_;
  const Traffic& traffic_;
  const Axis axis_;
  int words_ = 1;
};

}  // namespace

bool scans_in_step(const FusionGroup& kernel) {
  const auto is_cumulative = [](const Member& member) { return !member.work.cumulative.empty(); };
  if (!has_cumulative(kernel) ||
      !std::ranges::all_of(kernel.members | std::views::drop(1), is_cumulative)) {
    return false;
  }
  const std::optional<Axis> axis = scanned_axis(kernel);
  if (!axis || !are_in_step(kernel, *axis)) return false;
  // Blocks cannot share a row that the root reduces, so there must be enough rows, or short ones.
  constexpr std::int64_t kFewestRows = 32;
  constexpr std::int64_t kShortRow = 32768;
  const auto is_one_row = [&](const Member& member) {
    return own_axes(kernel, member).size() <= 1;
  };
  return std::ranges::all_of(kernel.members | std::views::drop(1), is_one_row) &&
         (!axis->reduces || positions(kernel.shared) >= kFewestRows || axis->most <= kShortRow);
}

std::vector<Candidate> scan_tilings(const FusionGroup& kernel) { return ScanPlanner(kernel).run(); }

}  // namespace tw::autoscheduler::gpu::memory_bound
