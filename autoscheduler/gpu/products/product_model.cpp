#include "autoscheduler/gpu/products/product_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autoscheduler/gpu/products/product_loads.h"
#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler::gpu {
namespace {

// These constants were measured on an H100, and are assumed for other GPUs.
constexpr double kLoadLatency = 1300;  // Cycles from asking for a tile to being able to use it.
constexpr double kBytesPerCycle = 64;  // The bandwidth from the L2 cache into one multiprocessor.
// That bandwidth when all multiprocessors load the same tile at once.
constexpr double kCrowdedBytesPerCycle = 48;

// The instructions that round, regroup and store one result.
constexpr double kStoreInstructions = 4;
constexpr double kFragmentLatency = 150;
constexpr double kStoreLatency = 600;
// A multiprocessor's store bandwidth when all of them store at once.
constexpr double kStoredBytesPerCycle = 20;
// The fraction by which the power limit slows the multiprocessors in a long kernel. The L2 cache is
// not slowed.
constexpr double kThrottling = 0.2;
constexpr double kCyclesToThrottle = 6e5;
constexpr double kClusterSeconds = 0.6e-6;
constexpr double kBusyWarps = 16;  // The warps needed to hide the latency of a gather.
constexpr int kLanes = 128;  // The thread instructions that a multiprocessor issues in a cycle.

class ProductModel {
 public:
  ProductModel(const ProductProblem& problem, const Tiling& tiling)
      : problem_(problem),
        product_(problem.product),
        gpu_(problem.gpu),
        tiling_(tiling),
        loads_(loads_of(problem, tiling)) {}

  [[nodiscard]] int slot_bytes() const {
    return problem_.first_sides * tiling_.tile[0] * product_.sides[0].bytes * tiling_.depth +
           (tiling_.second_stays ? 0 : second_bytes());
  }

  [[nodiscard]] int other_shared_bytes() const {
    const std::int64_t staying =
        tiling_.second_stays ? second_bytes() * product_.steps(tiling_.depth) : 0;
    return epilogue_bytes() +
           static_cast<int>(std::min<std::int64_t>(staying, gpu_.shared_bytes_per_block));
  }

  [[nodiscard]] int sums_per_thread() const {
    return tiling_.tile[0] * tiling_.tile[1] * problem_.products / (32 * tiling_.warps);
  }

  [[nodiscard]] double seconds() const {
    const double tiles = this->tiles();
    const double rounds = std::ceil(tiles / multiprocessors());
    const double together = std::min<double>(rounds, resident_blocks());
    const double loop = number(product_.steps(tiling_.depth)) * step_cycles(together);
    const double finish = finishing_cycles();
    // One tile's epilogue overlaps the main loop of another resident block, or of the other
    // ping-pong consumer.
    const double overlap = std::max<double>(together, teams());
    const double busy = std::max(loop, (loop + finish) / overlap);
    const double hidden = overlap > 1 ? 0.1 * finish : 0;
    // Wave quantisation is partly refunded: a last wave with few tiles has the caches and the power
    // budget to itself, and so runs faster.
    const double spare = rounds > 1 ? 0.25 * (rounds - tiles / multiprocessors()) : 0;
    const double at_full_clock = (rounds - 1 - spare) * (busy + hidden) + loop + finish;
    const double cycles =
        at_full_clock * (1 + kThrottling * std::min(1.0, at_full_clock / kCyclesToThrottle));
    const double cache = tiles * cache_cycles() / gpu_.multiprocessors;
    // Requests begin to queue before the L2 cache is fully busy.
    const double queueing =
        0.4 * std::max(0.0, std::min(cycles, cache) - 0.85 * std::max(cycles, cache));
    const double compute = (std::max(cycles, cache) + queueing) / kCyclesPerSecond;

    const double memory = problem_.bytes / gpu_.bytes_per_second * memory_overhead();
    // Epilogue operands that are not staged ahead, such as a residual, are loaded while the
    // epilogue waits, so part of their memory time is not hidden.
    const double exposed = tiling_.epilogue_slots != 0 ? 0
                                                       : tiles * tiling_.tile[0] * tiling_.tile[1] *
                                                             problem_.staged_bytes / 2;
    // Two small blocks may be scheduled on one multiprocessor while other multiprocessors are idle.
    const bool may_pair = tiling_.specialized && tiling_.warps * teams() == 4 &&
                          2 * slot_bytes() * tiling_.slots < gpu_.shared_bytes_per_block;
    return kLaunchSeconds + kClusterSeconds * std::sqrt(std::log2(tiling_.cluster)) +
           (may_pair ? 2e-7 : 0) + exposed / gpu_.bytes_per_second + std::max(compute, memory) +
           0.1 * std::min(compute, memory);
  }

  /// Whether the accumulators and the epilogue's operands would exceed a thread's registers.
  [[nodiscard]] bool would_spill() const {
    if (problem_.whole_columns != 0) return false;
    const int sums = sums_per_thread();
    if (tiling_.tile[1] > 256 && sums > 96) return true;
    // Each store that is not a whole vector needs registers for its own address.
    if (problem_.stores_narrowly && sums > (tiling_.warps > 8 ? 64 : 128)) return true;
    const int columns = std::min(instruction_columns() / 4 * problem_.column_bytes / 4, 64);
    return sums + sums * problem_.staged_bytes / 4 + columns > 240;
  }

  [[nodiscard]] bool is_persistent() const {
    return tiling_.teams > 1 || problem_.whole_columns == 0 || tiles() > gpu_.multiprocessors;
  }

  [[nodiscard]] bool is_gathering() const {
    return loads_.through_registers && gpu_.has_async_copy;
  }

 private:
  /// The bytes of the B tiles in one iteration of the K loop.
  [[nodiscard]] int second_bytes() const {
    return problem_.products * tiling_.tile[1] * product_.sides[1].bytes * tiling_.depth;
  }

  /// The shared memory of the epilogue. Each warp regroups its results there to coalesce its
  /// stores. Staged epilogue operands add a tile (a residual) and a few rows (a bias).
  [[nodiscard]] int epilogue_bytes() const {
    const int rows = problem_.column_bytes * tiling_.tile[1];
    const int staged = tiling_.tile[0] * tiling_.tile[1] * problem_.staged_bytes;
    if (tiling_.epilogue_slots == 0) {
      return 256 + (product_.on_tensor_cores ? 2048 * tiling_.warps * teams() : 0);
    }
    // A kernel that is not persistent has no next tile to prefetch, so the staged tile reuses a
    // pipeline slot that the last iterations leave free.
    if (!is_persistent() && staged <= slot_bytes()) return 256 + rows;
    return 256 + 1024 * tiling_.warps * teams() + (staged + rows) * tiling_.epilogue_slots;
  }

  [[nodiscard]] bool has_window() const {
    return product_.sides[0].is_window || product_.sides[1].is_window;
  }

  [[nodiscard]] int teams() const { return tiling_.teams; }

  [[nodiscard]] double tiles() const {
    const double all = number(tiling_.tiles_along(product_, 0) * tiling_.tiles_along(product_, 1) *
                              positions(product_.batch));
    const std::int64_t row = tiling_.tiles_beside_cluster(product_);
    return all / number(row) * number(ceil_div(row, tiling_.cluster) * tiling_.cluster);
  }

  /// The usable multiprocessors. A cluster must lie within one GPC, so large clusters leave some
  /// idle.
  [[nodiscard]] int multiprocessors() const {
    return tiling_.cluster > 2 ? gpu_.multiprocessors * 10 / 11 : gpu_.multiprocessors;
  }

  /// The L2 cycles for one tile's loads and stores. The result is assumed to be as well aligned as
  /// the operands.
  [[nodiscard]] double cache_cycles() const {
    const double stored = tiling_.tile[0] * tiling_.tile[1] * problem_.result_bytes;
    return loads_.cache_cycles *
           (number(product_.steps(tiling_.depth)) + stored / loads_.fetched_bytes);
  }

  /// The factor by which DRAM time exceeds the roofline. DRAM is fastest in long bursts of whole
  /// lines. Without a producer warp, a block's loads pause between iterations of the K loop.
  [[nodiscard]] double memory_overhead() const {
    constexpr int kLongBurstBytes = 65536;
    const bool pauses = !tiling_.specialized && product_.steps(tiling_.depth) > 1;
    const double waiting = pauses ? 1.04 : 1;
    if (tiling_.tiles_along(product_, 1) == 1) {
      const int bytes = tiling_.tile[0] * tiling_.tile[1] * problem_.result_bytes;
      return waiting - (tiling_.second_stays && bytes >= kLongBurstBytes ? 0.04 : 0);
    }
    const std::int64_t row_bytes = product_.sides[1].axes.back().extent * problem_.result_bytes;
    const bool is_narrow = tiling_.tile[1] < 128 && problem_.staged_bytes != 0;
    return waiting + (is_narrow ? 0.04 : 0) + (row_bytes % sched::kLineBytes != 0 ? 0.2 : 0);
  }

  [[nodiscard]] double busy_share() const { return std::min(1.0, tiles() / gpu_.multiprocessors); }

  [[nodiscard]] int resident_blocks() const {
    if (tiling_.specialized) return 1;
    const int shared = slot_bytes() * tiling_.slots + other_shared_bytes() + 1024;
    const int registers =
        std::min(255, sums_per_thread() + (sums_per_thread() > 64 ? 80 : 64)) * 32 * tiling_.warps;
    return std::max(1, std::min(gpu_.shared_bytes_per_multiprocessor / shared, 65536 / registers));
  }

  [[nodiscard]] double multiply_cycles() const {
    const double rate = product_.on_tensor_cores ? gpu_.tensor_flops * 2 / product_.sides[0].bytes
                                                 : gpu_.scalar_flops;
    const double flops =
        2.0 * tiling_.tile[0] * tiling_.tile[1] * tiling_.depth * problem_.products;
    const double ideal = flops / (rate / gpu_.multiprocessors) * kCyclesPerSecond;
    if (!product_.on_tensor_cores) return ideal * (1.1 + 3 / std::sqrt(sums_per_thread()));
    if (!gpu_.has_wgmma) return ideal * (1 + 16.0 / sums_per_thread()) + 60;
    // A wgmma with a small N is limited by shared-memory bandwidth. Without warp specialisation,
    // each iteration also waits for its wgmma to finish.
    const int columns = instruction_columns();
    const double uneven = columns % 64 == 32 && columns > 64 && problem_.products == 1 ? 1.05 : 1;
    const double multiplying = ideal * uneven * std::max(1.0, (64.0 + columns) / (2 * columns));
    return tiling_.specialized ? relaying(multiplying) : 1.2 * multiplying + 150;
  }

  /// Adds the cost of an operand that passes through registers. A warpgroup cannot load fragments
  /// while its wgmma runs, so the loads are hidden only if a second warpgroup multiplies meanwhile.
  [[nodiscard]] double relaying(double multiplying) const {
    const std::size_t n = tiling_.row_side(product_);
    const Side& side = product_.sides.at(n);
    if (!side.is_register_operand) return multiplying;
    const double loading = tiling_.tile.at(n) * tiling_.depth * (side.widens ? 6.0 : 2.0) / kLanes;
    if (tiling_.warps == 4) return multiplying + 2 * loading + kFragmentLatency;
    return std::max(multiplying, loading + kFragmentLatency) + 0.2 * std::min(multiplying, loading);
  }

  /// The N of one wgmma. Warpgroups divide the tile's rows, 64 at a time, if they can, and
  /// otherwise its columns.
  [[nodiscard]] int instruction_columns() const {
    const bool is_swapped = tiling_.row_side(product_) == 1;
    const int groups = std::max(tiling_.warps / 4, 1);
    const int down = std::gcd(groups, std::max(tiling_.tile.at(is_swapped ? 1 : 0) / 64, 1));
    return std::clamp(tiling_.tile.at(is_swapped ? 0 : 1) * down / groups, 8, 256);
  }

  /// The cycles that threads spend copying the operands which TMA cannot.
  [[nodiscard]] double copy_cycles() const {
    const double cycles = loads_.instructions / kLanes;
    // With only one producer warp on each warp scheduler, instruction latencies are not hidden.
    if (tiling_.specialized) return cycles * 3;

    const double warps =
        loads_.through_registers || has_window() ? tiling_.warps * resident_blocks() : kBusyWarps;
    return cycles * std::sqrt(std::max(1.0, kBusyWarps / warps));
  }

  [[nodiscard]] double step_cycles(double blocks) const {
    const double work = tiling_.specialized
                            ? std::max(multiply_cycles(), copy_cycles())
                            : multiply_cycles() + copy_cycles() / (blocks > 1 ? 2 : 1);
    const double ahead = loads_.through_registers ? 1 : tiling_.slots - 1;
    const double crowded = problem_.whole_columns != 0
                               ? loads_.fetched_bytes / kCrowdedBytesPerCycle * busy_share()
                               : 0;
    // Measured on convolutions: multicast data arrives faster than data that a block fetches
    // itself.
    const double sent = has_window() && product_.steps(tiling_.depth) >= 32 ? 0.3 : 1;
    const double arriving =
        (loads_.fetched_bytes + sent * (slot_bytes() - loads_.fetched_bytes)) / kBytesPerCycle;
    // The two last terms: moving data costs power and so clock speed, and the blocks of a cluster
    // wait for each other.
    return std::max(
               {work, arriving, crowded, loads_.engine_cycles, kLoadLatency / ahead / blocks}) +
           0.08 * loads_.fetched_bytes / kBytesPerCycle + (tiling_.cluster > 1 ? 12 : 0);
  }

  [[nodiscard]] double finishing_cycles() const {
    const double elements = tiling_.tile[0] * tiling_.tile[1];
    const double stalls = tiling_.warps <= 4 ? 1.3 : 1;
    const double each = (problem_.finishing_instructions + kStoreInstructions) / kLanes * stalls;
    // With over 128 accumulators a thread, no registers are left to prefetch the epilogue's
    // operands.
    double latency = kStoreLatency * (sums_per_thread() > 128 ? 2 : 1);
    // When B stays in shared memory, the ring holds only A, so the producer can run several tiles
    // ahead.
    if (tiling_.second_stays && teams() == 1 && sums_per_thread() <= 128) latency = 0;
    return elements * std::max(each, problem_.result_bytes / kStoredBytesPerCycle) + latency;
  }

  const ProductProblem& problem_;
  const Product& product_;
  const sched::Gpu& gpu_;
  const Tiling& tiling_;
  Loads loads_;
};

}  // namespace

Estimate estimate(const ProductProblem& problem, const Tiling& tiling) {
  const ProductModel model(problem, tiling);
  return {.slot_bytes = model.slot_bytes(),
          .other_shared_bytes = model.other_shared_bytes(),
          .sums_per_thread = model.sums_per_thread(),
          .would_spill = model.would_spill(),
          .is_persistent = model.is_persistent(),
          .is_gathering = model.is_gathering()};
}

double seconds_of(const ProductProblem& problem, const Tiling& tiling) {
  return ProductModel(problem, tiling).seconds();
}

}  // namespace tw::autoscheduler::gpu
