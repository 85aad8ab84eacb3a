#include "autoscheduler/gpu/chains/chain_model.h"

#include <algorithm>
#include <cmath>

namespace tw::autoscheduler::gpu {
namespace {

// These constants were measured on an H100, and are assumed for other GPUs.
// The thread instructions that a multiprocessor issues in a cycle.
constexpr double kIssueWidth = 128;
constexpr double kSpecialLanes = 16;  // The exponentials or reciprocals that it issues in a cycle.
// The bandwidth from the L2 cache into one multiprocessor.
constexpr double kChainBytesPerCycle = 48;
constexpr double kTileCycles = 1500;  // The fixed cost of a tile's prologue and epilogue.
constexpr int kWidest = 256;

int padded(std::int64_t extent) { return static_cast<int>(ceil_div(extent, 16) * 16); }

class ChainModel {
 public:
  ChainModel(const Chain& chain, const sched::Gpu& gpu, const ChainTiling& tiling)
      : chain_(chain),
        gpu_(gpu),
        tiling_(tiling),
        columns_(tiling.columns != 0 ? tiling.columns : padded(chain.most_columns)),
        depth_(tiling.depth != 0 ? tiling.depth : padded(chain.most_depth)) {}

  [[nodiscard]] bool fits() const {
    if (tiling_.holds_rows) {
      const int rows = tiling_.rows / threads();
      return rows * columns_ <= 128 && depth_ <= 128 && rows * tiling_.links <= 16 &&
             tiling_.depth == 0 && tiling_.columns == 0 &&
             shared_bytes() <= gpu_.shared_bytes_per_block;
    }
    // Without tensor cores, each term of the second sum is an unrolled instruction, so the terms
    // per thread are limited.
    constexpr int kMostTerms = 512;
    const bool is_short = tiling_.on_tensor_cores ||
                          tiling_.rows * tiling_.links * columns_ <= kMostTerms * threads();
    // If the registers barely suffice to overlap the two matmuls, the overlapped kernel spills.
    const int spare = register_limit() - registers(true);
    const bool is_cramped = tiling_.specialized && feeds_from_registers() && spare > -8 &&
                            spare < (tiling_.warps == 8 ? 30 : 22);
    return is_short && !is_cramped && shared_bytes() <= gpu_.shared_bytes_per_block &&
           registers(false) <= register_limit();
  }

  [[nodiscard]] double seconds() const {
    const std::int64_t links = positions(chain_.links);
    const std::int64_t each = tiling_.links_per_block != 0 ? tiling_.links_per_block : links;
    const std::int64_t row_tiles = ceil_div(chain_.row.extent, tiling_.real_rows(chain_));
    const double tiles = number(positions(chain_.batch) * row_tiles *
                                ceil_div(chain_.most_columns, columns_) * ceil_div(links, each));
    // A tile that the mask's edge crosses, such as one on the causal diagonal, costs as much as a
    // whole tile.
    const double all_steps = number(ceil_div(each, tiling_.links));
    const double edge = 0.5 * std::max(1.0, number(tiling_.rows) / tiling_.links);
    const double steps = std::min(all_steps, all_steps * chain_.live_share + edge);
    const bool pairs = tiling_.persistent && chain_.live_share < 0.9;
    const double run = pairs ? 2 : 1;
    const double rounds = run * std::ceil(tiles / run / gpu_.multiprocessors);
    const double together = std::min<double>(rounds, resident_blocks());
    const double start = kTileCycles * (tiling_.persistent ? 1 : 2.7) / together +
                         (tiling_.persistent && tiling_.fixed_slots == 1 ? 1200 : 0);
    const double compute = rounds * (steps * step_cycles(together) + start) / kCyclesPerSecond;
    const std::int64_t sequences =
        positions(chain_.batch) * (chain_.row_period != 0 ? row_tiles : 1);
    const double memory =
        number(sequences * links) * bytes_per_step() / tiling_.links / gpu_.bytes_per_second;
    return kLaunchSeconds * (each < links ? 2 : 1) + std::max(compute, memory) + 0.05 * compute;
  }

 private:
  [[nodiscard]] int bytes() const { return chain_.other.bytes; }
  [[nodiscard]] int threads() const { return 32 * tiling_.warps; }
  [[nodiscard]] int bytes_per_step() const { return tiling_.links * (depth_ + columns_) * bytes(); }

  /// Whether the softmax weights go to the second matmul in registers, which needs 16-bit
  /// tensor-core operands. Otherwise they pass through shared memory.
  [[nodiscard]] bool feeds_from_registers() const {
    return tiling_.on_tensor_cores && bytes() == 2;
  }

  [[nodiscard]] int shared_bytes() const {
    const int fixed = tiling_.rows * depth_ * bytes() *
                      (tiling_.depth != 0 ? tiling_.slots : tiling_.fixed_slots);
    const int exchange =
        feeds_from_registers() || tiling_.holds_rows ? 0 : 4 * tiling_.rows * tiling_.links;
    return bytes_per_step() * tiling_.slots + fixed + exchange + 1024;
  }

  [[nodiscard]] int register_limit() const {
    return tiling_.specialized && tiling_.warps > 4 ? (tiling_.warps == 8 ? 232 : 160) : 255;
  }

  /// Estimates a thread's registers. With `overlap`, a thread holds the previous tile's softmax
  /// weights as well as this tile's scores.
  [[nodiscard]] int registers(bool overlap) const {
    if (tiling_.holds_rows) return std::min(255, tiling_.rows * columns_ / threads() + 100);
    const int sums = tiling_.rows * (columns_ + tiling_.links * (overlap ? 3 : 2) / 2) / threads();
    return sums + (tiling_.specialized ? 34 : tiling_.on_tensor_cores ? 80 : 170);
  }

  [[nodiscard]] int resident_blocks() const {
    if (tiling_.specialized) return 1;
    return std::max(1, std::min(gpu_.shared_bytes_per_multiprocessor / (shared_bytes() + 1024),
                                65536 / (registers(false) * threads())));
  }

  /// The cycles of one step when threads hold whole rows. A warp reads each element of K and V from
  /// shared memory once, for all of its rows.
  [[nodiscard]] double row_cycles(double blocks) const {
    const double terms = tiling_.links * (depth_ + columns_);
    const double rows = number(tiling_.rows) / threads();
    const double alone = terms * (rows + 0.25) * 1.5 / blocks;
    return std::max(alone, terms * tiling_.warps * std::max(0.5, 0.3 * rows));
  }

  [[nodiscard]] double multiply_cycles() const {
    // Without tensor cores, the exchanges between threads take far longer than the arithmetic.
    const double rate =
        tiling_.on_tensor_cores ? gpu_.tensor_flops * 2 / bytes() : gpu_.scalar_flops / 12;
    const double per_depth =
        2.0 * tiling_.rows * tiling_.links / (rate / gpu_.multiprocessors) * kCyclesPerSecond;
    // An MMA instruction with a small N is limited by shared-memory bandwidth.
    const double narrow = std::max(1.0, (64.0 + tiling_.links) / (1.5 * tiling_.links));
    const double depth = number(ceil_div(chain_.most_depth, depth_) * depth_);
    const double fragments = gpu_.has_wgmma ? 1 : 1 + 4.0 * tiling_.warps / tiling_.rows;
    return per_depth * (depth * narrow + columns_) * fragments;
  }

  [[nodiscard]] double step_cycles(double blocks) const {
    if (tiling_.holds_rows) return row_cycles(blocks);
    const double elements = tiling_.rows * tiling_.links;
    const double issued =
        (elements * (chain_.instructions + 2.5) + tiling_.rows * columns_) / kIssueWidth;
    const double computing = std::max(issued, elements * chain_.special_functions / kSpecialLanes);
    const double multiplying = multiply_cycles();
    // The softmax arithmetic and the matmuls overlap in part. `exposed` is the fraction of the
    // shorter of the two that is not hidden behind the longer.
    const bool overlaps =
        tiling_.specialized && feeds_from_registers() && registers(true) <= register_limit();
    const int warpgroups = tiling_.warps / 4;
    const double groups = tiling_.specialized ? warpgroups : blocks;
    const double exposed = overlaps && groups >= 2 ? 0.4 : overlaps || groups >= 3 ? 0.6 : 1;
    const double loads = bytes_per_step() / kChainBytesPerCycle / tiling_.cluster;
    const double work =
        std::max(computing, multiplying) + exposed * std::min(computing, multiplying);
    const double latency = 1300.0 / std::max(tiling_.slots - 1, 1) / blocks;
    return std::max({work + (tiling_.specialized ? 150 : 800) / groups, loads, latency}) +
           0.05 * loads + (groups >= 2 ? 0.02 * latency : 0) + (tiling_.cluster > 1 ? 150 : 0);
  }

  const Chain& chain_;
  const sched::Gpu& gpu_;
  const ChainTiling& tiling_;
  int columns_;
  int depth_;
};

/// The choices of tile rows, warps, warp specialisation and pipeline depth. The caller combines
/// each with every tile length along the links.
std::vector<ChainTiling> styles(const Chain& chain, const sched::Gpu& gpu) {
  if (chain.row.name.empty() || chain.column.name.empty())
    return {{.slots = gpu.has_async_copy ? 3 : 2}};
  if (!chain.first_on_tensor_cores || !chain.second_on_tensor_cores) {
    return {{.rows = 64, .warps = 8},
            {.rows = 32, .warps = 8},
            {.rows = 16, .warps = 8},
            {.rows = 128, .holds_rows = true},
            {.rows = 128, .warps = 2, .holds_rows = true},
            {.rows = 64, .warps = 2, .holds_rows = true},
            {.rows = 32, .warps = 1, .holds_rows = true}};
  }
  std::vector<ChainTiling> all;
  const auto add = [&](ChainTiling tiling) {
    tiling.on_tensor_cores = true;
    if (chain.row_period == 0 || (tiling.rows == 64 && tiling.cluster == 1)) all.push_back(tiling);
  };
  add({.rows = 64});
  add({.rows = 128, .warps = 8});
  if (!gpu.has_wgmma) {
    for (const ChainTiling& more :
         {ChainTiling{.rows = 128}, {.rows = 64, .slots = 1}, {.rows = 16, .slots = 1, .warps = 1}})
      add(more);
    return all;
  }
  add({.rows = 64, .slots = 1});
  for (const int warps : {4, 8, 12}) {
    for (const int slots : {2, 3}) {
      ChainTiling tiling{.rows = 16 * warps, .slots = slots, .warps = warps, .specialized = true};
      add(tiling);
      tiling.persistent = true;
      if (slots == 2 && !chain.reads_one_tensor_twice()) add(tiling);
      tiling.fixed_slots = 2;
      add(tiling);
      tiling.cluster = 2;
      if (ceil_div(chain.row.extent, tiling.rows) % 2 == 0 && chain.live_share > 0.9) add(tiling);
    }
  }
  return all;
}

/// The choices for links_per_block. If the tiles are too few to fill the GPU, several blocks split
/// the links of one tile (split-KV).
std::vector<std::int64_t> shares_of_links(const Chain& chain, const sched::Gpu& gpu,
                                          const ChainTiling& tiling) {
  constexpr std::int64_t kLeastShare = 256;
  std::vector<std::int64_t> shares = {0};
  const std::int64_t tiles =
      positions(chain.batch) * ceil_div(chain.row.extent, tiling.real_rows(chain));
  for (const int blocks_each : {1, 4}) {
    const std::int64_t ways = blocks_each * gpu.multiprocessors / tiles;
    if (ways < 2 || tiling.persistent) continue;
    const std::int64_t share =
        ceil_div(ceil_div(positions(chain.links), ways), kLeastShare) * kLeastShare;
    if (2 * share <= positions(chain.links) && share != shares.back()) shares.push_back(share);
  }
  return shares;
}

}  // namespace

std::vector<ChainTiling> tilings_for(const Chain& chain, const sched::Gpu& gpu) {
  std::vector<ChainTiling> tilings;
  for (ChainTiling tiling : styles(chain, gpu)) {
    if (chain.most_columns > kWidest) tiling.columns = kWidest / 2;
    if (chain.most_depth > kWidest) tiling.depth = 64;
    for (const int links : {8, 16, 32, 64, 80, 96, 128, 160, 176, 192}) {
      if (links < 16 && !tiling.holds_rows) continue;
      if (links > 64 && links > 2 * padded(positions(chain.links))) break;
      if (!tiling.specialized && (links & (links - 1)) != 0) continue;
      tiling.links = links;
      for (const std::int64_t share : shares_of_links(chain, gpu, tiling)) {
        tiling.links_per_block = share;
        const ChainModel model(chain, gpu, tiling);
        if (!model.fits() || share % links != 0) continue;
        tiling.seconds = model.seconds();
        tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &ChainTiling::seconds);
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
