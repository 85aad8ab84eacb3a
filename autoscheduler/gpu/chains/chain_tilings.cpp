#include "autoscheduler/gpu/chains/chain_tilings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "autoscheduler/cost/roofline.h"

namespace tw::autoscheduler::gpu {
namespace {

using Tilings = std::vector<ChainTiling>;

std::int64_t padded(std::int64_t extent) { return ceil_div(extent, 16) * 16; }

int operand_bytes(const ChainKernel& kernel) {
  const std::vector<ChainKernel::Operand>& operands = kernel.producers.front().operands;
  return operands.empty() ? 4 : operands.front().bytes;
}

/// The sizes of one tiling's tile, and the resources that it takes.
class ChainTile {
 public:
  ChainTile(const ChainKernel& kernel, const ChainTiling& tiling)
      : kernel_(kernel),
        tiling_(tiling),
        threads_(32 * tiling.warps),
        columns_(std::ssize(kernel.mixers) *
                 (tiling.columns != 0 ? tiling.columns : padded(kernel.column.most))),
        passes_through_shared_(!kernel.mixers.empty() && !tiling.holds_rows &&
                               (!tiling.on_tensor_cores || operand_bytes(kernel) != 2)) {
    std::set<std::string> fixed;
    std::set<std::string> per_step;
    for (const ChainKernel::Sum& producer : kernel.producers) {
      const std::int64_t depth = padded(most_positions(producer.depth));
      const std::int64_t step = tiling.depth != 0 ? tiling.depth : depth;
      depth_ += tiling.depth != 0 ? ceil_div(positions(producer.depth), step) * step : depth;
      for (const auto& [name, bytes, follows_links, is_awkward] : producer.operands) {
        if (!follows_links && tiling.depth == 0 && !fixed.insert(name).second) continue;
        if (follows_links) per_step.insert(name);
        shared_bytes_ += step * bytes * (follows_links ? tiling.links : tiling.rows) *
                         (follows_links || tiling.depth != 0 ? tiling.slots : tiling.fixed_slots);
      }
    }
    for (const ChainKernel::Sum& mixer : kernel.mixers) {
      // A mixer shares the tile that a producer has staged, as dK does that of Q.
      if (tiling.depth == 0 && tiling.columns == 0 && operand_bytes(kernel) == 2 &&
          mixer.operands.size() == 1 && per_step.contains(mixer.operands.front().name)) {
        continue;
      }
      shared_bytes_ += tiling.links * columns_ / std::ssize(kernel.mixers) * operand_bytes(kernel) *
                       tiling.mixer_slots();
    }
    for (const ChainKernel::Table& table : kernel.tables) {
      shared_bytes_ +=
          table.entries * (tiling.rows + positions(table.sum.depth)) * operand_bytes(kernel);
    }
    if (passes_through_shared_) shared_bytes_ += std::int64_t{4} * tiling.rows * tiling.links;
  }

  /// Whether the tile fits in shared memory, and is likely to fit in registers with no spill.
  [[nodiscard]] bool fits(const sched::Gpu& gpu) const {
    if (shared_bytes_ + 1024 > gpu.shared_bytes_per_block) return false;
    const std::int64_t scores = std::int64_t{tiling_.rows} * tiling_.links / threads_;
    const std::int64_t sums = tiling_.rows * columns_ / threads_;
    if (tiling_.holds_rows) return sums <= 128 && depth_ <= 128 && scores <= 16;
    const std::int64_t held = sums + scores * std::ssize(kernel_.producers);
    // Without tensor cores, each term of a mixer is an unrolled instruction.
    if (!tiling_.on_tensor_cores) return scores * columns_ <= 512 && held <= 85;
    if (!tiling_.specialized) return held <= 175;
    const int consumers = tiling_.warps / 4;
    const std::int64_t spare = (consumers == 1 ? 255 : consumers == 2 ? 232 : 160) - 34 - held;
    // To overlap its matmuls, a thread also holds the previous tile's scores, in 16 bits. If there
    // is barely room for those, the overlapped loop spills.
    const std::int64_t overlapped = spare - scores / 2;
    const bool overlaps = !kernel_.mixers.empty() && !passes_through_shared_;
    return spare >= 0 &&
           (!overlaps || overlapped <= -8 || overlapped >= (consumers == 2 ? 30 : 22));
  }

  [[nodiscard]] double seconds(const sched::Gpu& gpu) const {
    constexpr double kInstructionsPerScore = 8;
    constexpr double kInstructionsPerStep = 100;  // Of each thread, for its waits and merges.
    const std::int64_t links = positions(kernel_.links);
    const std::int64_t each = tiling_.links_per_block != 0 ? tiling_.links_per_block : links;
    const std::int64_t column_tiles =
        tiling_.columns != 0 ? ceil_div(kernel_.column.extent, tiling_.columns) : 1;
    const double steps = number(positions(kernel_.sweeps) * ceil_div(each, tiling_.links));
    const double scores = steps * tiling_.rows * tiling_.links;
    const double width = number(depth_ + columns_);
    const double loaded = steps * tiling_.links * width * operand_bytes(kernel_);
    const double fixed = number(depth_) * tiling_.rows * operand_bytes(kernel_);
    const double rows = number(positions(kernel_.rows));
    // Each warpgroup reads all the keys and values of a step from shared memory.
    return rough_seconds(
        {.tiles = number(positions(kernel_.blocks) * column_tiles * ceil_div(links, each)) *
                  std::ceil(rows / tiling_.real_rows(kernel_)),
         .dram_bytes = number(positions(kernel_.blocks)) * (number(links) + rows) * width *
                       operand_bytes(kernel_),
         .l2_bytes = loaded / tiling_.cluster + fixed * (tiling_.depth != 0 ? steps : 1),
         .shared_bytes = loaded * tiling_.warps / 4 + fixed * steps,
         .tensor_flops = tiling_.on_tensor_cores ? 2 * scores * width : 0,
         .instructions = scores * (kInstructionsPerScore + (tiling_.on_tensor_cores ? 0 : width)) +
                         steps * threads_ * kInstructionsPerStep +
                         (tiling_.specialized ? 0 : loaded),
         .tensor_operands = operand_bytes(kernel_) == 4 ? Type::tf32 : Type::f16},
        gpu);
  }

 private:
  const ChainKernel& kernel_;
  const ChainTiling& tiling_;
  int threads_;
  std::int64_t columns_;        ///< Summed over the mixers.
  bool passes_through_shared_;  ///< The scores reach the mixers through shared memory.
  std::int64_t depth_ = 0;      ///< Summed over the producers.
  std::int64_t shared_bytes_ = 0;
};

Tilings scalar_styles(const ChainKernel& kernel) {
  if (kernel.mixers.empty())
    return {{.rows = 128, .warps = 8}, {.rows = 64, .warps = 8}, {.rows = 16, .warps = 8}};
  return {{.rows = 128, .warps = 2, .holds_rows = true},
          {.rows = 128, .holds_rows = true},
          {.rows = 64, .warps = 2, .holds_rows = true},
          {.rows = 32, .warps = 1, .holds_rows = true},
          {.rows = 64, .warps = 8},
          {.rows = 32, .warps = 8},
          {.rows = 16, .warps = 8}};
}

/// The choices of rows, warps, warp specialisation and slots. In a tie, the earlier style wins.
Tilings tensor_styles(const ChainKernel& kernel, const sched::Gpu& gpu) {
  Tilings styles;
  if (gpu.has_wgmma) {
    const auto add = [&](ChainTiling style, bool persistent = true) {
      style.rows = 16 * style.warps;
      style.specialized = true;
      style.persistent = persistent;
      styles.push_back(style);
    };
    add({.slots = 3, .fixed_slots = 2, .warps = 8});
    add({.fixed_slots = 2, .warps = 8});
    add({.warps = 8});
    add({.warps = 8}, false);
    add({.slots = 3, .fixed_slots = 2, .warps = 12});
    add({.warps = 12});
    add({.slots = 3}, false);
    if (ceil_div(positions(kernel.rows), 128) % 2 == 0)
      add({.fixed_slots = 2, .warps = 8, .cluster = 2});
  }
  styles.insert(styles.end(), {{.rows = 64}, {.rows = 128, .warps = 8}, {.rows = 64, .slots = 1}});
  if (!gpu.has_wgmma)
    styles.insert(styles.end(), {{.rows = 128}, {.rows = 16, .slots = 1, .warps = 1}});
  if (gpu.has_wgmma && most_positions(kernel.rows) <= 32) {
    styles.insert(styles.end(),
                  {{.rows = 16, .slots = 1, .warps = 1}, {.rows = 32, .slots = 1, .warps = 2}});
  }
  for (ChainTiling& style : styles) style.on_tensor_cores = true;
  if (kernel.row_period != 0) std::erase_if(styles, [](auto& style) { return style.rows != 64; });
  return styles;
}

/// `style` with each choice of the columns and the depth that a step covers.
Tilings with_widths(const ChainKernel& kernel, const ChainTiling& style) {
  std::int64_t depth = 0;
  for (const ChainKernel::Sum& sum : kernel.producers)
    depth = std::max(depth, most_positions(sum.depth));
  const bool is_wide = kernel.column.most > kMostColumnsAtOnce;
  const int step = style.on_tensor_cores ? 128 / operand_bytes(kernel) : 32;
  Tilings tilings;
  for (const int columns : is_wide ? std::vector{256, 128} : std::vector{0}) {
    ChainTiling tiling = style;
    tiling.columns = columns;
    if (depth <= 8 * step) tilings.push_back(tiling);
    if (depth <= 4 * step || style.holds_rows) continue;
    tiling.depth = step;
    if (style.specialized) tiling.slots *= 2;  // Each slot then holds only a part of the depth.
    tilings.push_back(tiling);
  }
  return tilings;
}

/// The choices for links_per_block. If the tiles are too few to fill the GPU, several blocks split
/// the links of one tile (split-KV). A chain with no columns has small partial results, so its
/// blocks may also take one step each, as in a plain matmul.
std::set<std::int64_t> shares_of_links(const ChainKernel& kernel, const sched::Gpu& gpu,
                                       const ChainTiling& tiling) {
  constexpr std::int64_t kLeastShare = 256;
  constexpr std::int64_t kMostSteps = 128;
  const std::int64_t links = positions(kernel.links);
  const std::int64_t tiles =
      positions(kernel.blocks) * ceil_div(positions(kernel.rows), tiling.real_rows(kernel));
  std::set<std::int64_t> shares = {0};
  if (kernel.mixers.empty() && tiling.persistent && tiling.depth != 0 &&
      most_positions(kernel.links) <= kMostSteps * tiling.links) {
    shares.insert(tiling.links);
  }
  for (const int blocks_each : {1, 4}) {
    const std::int64_t ways = blocks_each * gpu.multiprocessors / tiles;
    if (ways < 2 || tiling.persistent || kernel.mixers.size() > 1) continue;
    const std::int64_t share = ceil_div(ceil_div(links, ways), kLeastShare) * kLeastShare;
    if (2 * share <= links && share % tiling.links == 0) shares.insert(share);
  }
  return shares;
}

/// The variants of `style` that fit, the most promising first.
Tilings variants_of(const ChainKernel& kernel, const sched::Gpu& gpu, const ChainTiling& style) {
  Tilings tilings;
  for (ChainTiling tiling : with_widths(kernel, style)) {
    for (const unsigned links : {8, 16, 32, 64, 80, 96, 128, 160, 176, 192, 256}) {
      if (links < 16 && !tiling.holds_rows) continue;
      if (links > 64 && links > 2 * padded(positions(kernel.links))) break;
      if (links > 192 && !kernel.mixers.empty()) break;
      if (!tiling.specialized && !std::has_single_bit(links)) continue;
      tiling.links = static_cast<int>(links);
      for (const std::int64_t share : shares_of_links(kernel, gpu, tiling)) {
        tiling.links_per_block = share;
        const ChainTile tile(kernel, tiling);
        if (!tile.fits(gpu)) continue;
        tiling.seconds = tile.seconds(gpu);
        tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &ChainTiling::seconds);
  return tilings;
}

}  // namespace

std::vector<ChainTiling> tilings_for(const ChainKernel& kernel, const sched::Gpu& gpu) {
  constexpr std::size_t kProposals = 24;
  const Tilings styles = kernel.rows.empty()      ? Tilings{{.slots = gpu.has_async_copy ? 3 : 2}}
                         : kernel.on_tensor_cores ? tensor_styles(kernel, gpu)
                                                  : scalar_styles(kernel);
  std::vector<Tilings> families;
  for (const ChainTiling& style : styles) {
    Tilings& family = families.emplace_back(variants_of(kernel, gpu, style));
    // The rough time favours the longest step that fits, so each style's first proposal is its best
    // with a step of at most 128 links that is a power of two.
    const auto usual = std::ranges::find_if(family, [&](const ChainTiling& tiling) {
      return std::has_single_bit(static_cast<unsigned>(tiling.links)) &&
             (tiling.links <= 128 || kernel.mixers.empty());
    });
    if (usual != family.end()) std::rotate(family.begin(), usual, usual + 1);
  }
  Tilings tilings;
  for (std::size_t rank = 0; rank < kProposals; ++rank) {
    for (const Tilings& family : families) {
      if (rank < family.size() && tilings.size() < kProposals) tilings.push_back(family[rank]);
    }
  }
  std::ranges::stable_sort(tilings, {}, &ChainTiling::seconds);
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
