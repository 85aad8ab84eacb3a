#include "autoscheduler/gpu/product_model.h"

#include <algorithm>
#include <cmath>

namespace tw::autoscheduler::gpu {
namespace {

// Measured on an H100, and assumed of the others.
constexpr double kCyclesPerSecond = 1.6e9;
constexpr double kLoadLatency = 1300;     // Cycles from asking for a tile to being able to use it.
constexpr double kBytesPerCycle = 64;     // From the L2 cache into one multiprocessor.
constexpr double kStoreInstructions = 4;  // To round, regroup and store one element.
constexpr double kStoreLatency = 600;
constexpr double kStoredBytesPerCycle = 20;  // When all multiprocessors store at once.
constexpr double kClusterSeconds = 0.6e-6;
constexpr int kLanes = 128;  // Instructions that a multiprocessor starts in a cycle.

double number(std::int64_t value) { return static_cast<double>(value); }

class Model {
 public:
  Model(const ProductProblem& problem, const Tiling& tiling)
      : problem_(problem), product_(problem.product), gpu_(problem.gpu), tiling_(tiling) {}

  [[nodiscard]] int slot_bytes() const {
    return (tiling_.tile[0] * product_.sides[0].bytes +
            problem_.products * tiling_.tile[1] * product_.sides[1].bytes) *
           tiling_.depth;
  }

  /// Each warp regroups its results in shared memory before it stores them.
  [[nodiscard]] int other_shared_bytes() const {
    return 256 + (product_.on_tensor_cores ? 2048 * tiling_.warps * teams() : 0);
  }

  [[nodiscard]] int sums_per_thread() const {
    return tiling_.tile[0] * tiling_.tile[1] * problem_.products / (32 * tiling_.warps);
  }

  [[nodiscard]] double seconds() const {
    const double tiles = number(tiling_.tiles_along(product_, 0) *
                                tiling_.tiles_along(product_, 1) * positions(product_.batch));
    const double rounds = std::ceil(tiles / gpu_.multiprocessors);
    const double together = std::min<double>(rounds, residents());
    const double loop = number(parts(product_.depth, tiling_.depth)) * step_cycles(together);
    const double finish = finishing_cycles();
    // Another block, or the other consumer, multiplies while one finishes its tile.
    const double overlap = std::max<double>(together, teams());
    const double busy = std::max(loop, (loop + finish) / overlap);
    const double hidden = overlap > 1 ? 0.1 * finish : 0;
    // A last round with few tiles has the caches and the power to itself.
    const double spare = rounds > 1 ? 0.25 * (rounds - tiles / gpu_.multiprocessors) : 0;
    const double cycles = (rounds - 1 - spare) * (busy + hidden) + loop + finish;
    const double compute = cycles / kCyclesPerSecond;
    const double memory = problem_.bytes / gpu_.bytes_per_second;
    return kLaunchSeconds + (tiling_.cluster > 1 ? kClusterSeconds : 0) +
           std::max(compute, memory) + 0.1 * std::min(compute, memory);
  }

 private:
  [[nodiscard]] int teams() const { return tiling_.pingpong ? 2 : 1; }

  [[nodiscard]] int residents() const {
    if (tiling_.specialized) return 1;
    const int shared = slot_bytes() * tiling_.slots + other_shared_bytes() + 1024;
    const int registers = std::min(255, sums_per_thread() + 80) * 32 * tiling_.warps;
    return std::max(1, std::min(gpu_.shared_bytes_per_multiprocessor / shared, 65536 / registers));
  }

  [[nodiscard]] double multiply_cycles() const {
    const double rate = product_.on_tensor_cores ? gpu_.tensor_flops * 2 / product_.sides[0].bytes
                                                 : gpu_.scalar_flops;
    const double flops =
        2.0 * tiling_.tile[0] * tiling_.tile[1] * tiling_.depth * problem_.products;
    const double ideal = flops / (rate / gpu_.multiprocessors) * kCyclesPerSecond;
    if (!product_.on_tensor_cores) return ideal * (1.1 + 3 / std::sqrt(sums_per_thread()));
    if (!gpu_.has_warpgroups) return ideal * (1 + 16.0 / sums_per_thread()) + 60;
    // A narrow instruction waits for shared memory, and without a producer each step is waited for.
    const int columns =
        std::min(tiling_.tile[0] % 64 == 0 ? tiling_.tile[1] : tiling_.tile[0], 256);
    return ideal * std::max(1.0, (64.0 + columns) / (2 * columns)) +
           (tiling_.specialized ? 0 : 150);
  }

  /// Of threads that copy what TMA cannot.
  [[nodiscard]] double copy_cycles() const {
    double instructions = 0;
    for (std::size_t n = 0; n < 2; ++n) {
      const Side& side = product_.sides.at(n);
      const int run =
          side.along_depth || side.bytes == 2 || !product_.on_tensor_cores ? side.run : 1;
      if (side.is_plain && run * side.bytes == 16 && tiling_.specialized) continue;
      const double per_load = run == 1 ? 36 : 8;
      instructions +=
          (per_load / run + (side.is_plain ? 0 : 6)) * tiling_.tile.at(n) * tiling_.depth;
    }
    // One producer warp to a scheduler cannot hide its own latencies.
    return instructions / kLanes * (tiling_.specialized ? 3 : 1);
  }

  [[nodiscard]] bool goes_through_registers() const {
    return !gpu_.has_async_copy || std::ranges::any_of(product_.sides, [](const Side& side) {
      return !side.is_plain || side.run * side.bytes < 4;
    });
  }

  [[nodiscard]] double step_cycles(double blocks) const {
    const double shared =
        tiling_.tile[1] * tiling_.depth * product_.sides[1].bytes * (1 - 1.0 / tiling_.cluster);
    const double loads = slot_bytes() / kBytesPerCycle;
    const double work = tiling_.specialized
                            ? std::max(multiply_cycles(), copy_cycles())
                            : multiply_cycles() + copy_cycles() / (blocks > 1 ? 2 : 1);
    const double ahead = goes_through_registers() ? 1 : tiling_.slots - 1;
    // Moving data also costs power, and so speed. Blocks of a cluster wait for each other.
    return std::max({work, loads, kLoadLatency / ahead / blocks}) +
           0.08 * (loads - shared / kBytesPerCycle) + (tiling_.cluster > 1 ? 12 : 0);
  }

  [[nodiscard]] double finishing_cycles() const {
    const double elements = tiling_.tile[0] * tiling_.tile[1];
    const double stalls = tiling_.warps <= 4 ? 1.3 : 1;
    const double each = (problem_.finishing_instructions + kStoreInstructions) / kLanes * stalls;
    // With more sums than this, no registers are left to load other operands ahead.
    const double latency = kStoreLatency * (sums_per_thread() > 128 ? 2 : 1);
    return elements * std::max(each, product_.sides[0].bytes / kStoredBytesPerCycle) + latency;
  }

  const ProductProblem& problem_;
  const Product& product_;
  const sched::Gpu& gpu_;
  const Tiling& tiling_;
};

std::vector<int> tile_sizes(const ProductProblem& problem, std::size_t n) {
  if (n == 1 && problem.whole_columns != 0)
    return {static_cast<int>(parts(problem.whole_columns, 32) * 32)};
  const Side& side = problem.product.sides.at(n);
  std::vector<int> sizes;
  for (const int size : {16, 32, 64, 96, 128, 192, 256}) {
    const bool is_odd = size % 3 == 0;
    const bool covered =
        !sizes.empty() && sizes.back() >= std::max<std::int64_t>(positions(side.axes), 64);
    if (side.period % size == 0 && !covered && (!is_odd || problem.product.on_tensor_cores)) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

/// Whether `warps` can share the tile with no padding.
bool divides(const ProductProblem& problem, const Tiling& tiling) {
  const auto [rows, columns] = tiling.tile;
  if (!problem.product.on_tensor_cores)
    return rows <= 128 && columns % 16 == 0 && rows * columns >= 1024;
  if (!problem.gpu.has_warpgroups) return rows * columns >= 512 * tiling.warps;
  const int groups = tiling.warps / 4;
  const auto fits = [&](int tall, int wide) {
    return tall % (64 * groups) == 0 || (tall % 64 == 0 && wide % (32 * groups) == 0);
  };
  return fits(rows, columns) || (rows < 64 && fits(columns, rows));
}

/// The ways to work on a tile, whatever its size.
std::vector<Tiling> styles(const ProductProblem& problem) {
  if (!problem.product.on_tensor_cores)
    return {{.depth = 16, .warps = 8}, {.depth = 8, .warps = 8}};
  const int line = 128 / problem.product.sides[0].bytes;
  std::vector<Tiling> all;
  for (const int warps : {4, 8}) {
    all.push_back({.depth = line, .warps = warps});
    all.push_back({.depth = line / 2, .warps = warps});
  }
  if (!problem.gpu.has_warpgroups) return all;
  for (const int cluster : {1, 2}) {
    for (const int warps : {4, 8, 12}) {
      all.push_back({.depth = line, .warps = warps, .specialized = true, .cluster = cluster});
    }
    all.push_back(
        {.depth = line, .warps = 4, .specialized = true, .pingpong = true, .cluster = cluster});
  }
  all.push_back({.depth = 2 * line, .warps = 4, .specialized = true});
  if (problem.whole_columns != 0)
    all.push_back({.depth = line / 2, .warps = 8, .specialized = true});
  return all;
}

void add_if_it_fits(const ProductProblem& problem, Tiling tiling, std::vector<Tiling>& tilings) {
  const Model model(problem, tiling);
  const bool roomy = problem.gpu.has_warpgroups && problem.product.on_tensor_cores &&
                     tiling.specialized && tiling.warps < 12 && problem.whole_columns == 0;
  const int most_sums = roomy ? 192 : problem.product.on_tensor_cores ? 128 : 64;
  if (!divides(problem, tiling) || model.sums_per_thread() > most_sums ||
      tiling.tiles_along(problem.product, 0) % tiling.cluster != 0) {
    return;
  }
  const int room =
      (problem.gpu.shared_bytes_per_block - model.other_shared_bytes()) / model.slot_bytes();
  std::vector<int> depths = {2, 3, 4};
  if (!problem.gpu.has_async_copy) depths = {2};
  if (tiling.specialized) depths = {std::min(room, 8)};
  for (const int slots : depths) {
    tiling.slots = slots;
    if (slots < 2 || slots > room) continue;
    tiling.seconds = model.seconds();
    tilings.push_back(tiling);
  }
}

}  // namespace

std::int64_t Tiling::tiles_along(const Product& product, std::size_t side) const {
  const Axes& axes = product.sides.at(side).axes;
  const std::int64_t run = fused.at(side) ? positions(axes) : axes.back().extent;
  return positions(axes) / run * parts(run, tile.at(side));
}

std::vector<Tiling> tilings_for(const ProductProblem& problem) {
  std::vector<Tiling> tilings;
  for (Tiling tiling : styles(problem)) {
    // Loads along a side's last axis would be cut wherever a fused tile leaves it.
    for (std::size_t n = 0; n < 2; ++n) {
      const Side& side = problem.product.sides.at(n);
      tiling.fused.at(n) = side.along_depth || side.axes.back().extent < 96;
    }
    for (const int rows : tile_sizes(problem, 0)) {
      for (const int columns : tile_sizes(problem, 1)) {
        tiling.tile = {rows, columns};
        add_if_it_fits(problem, tiling, tilings);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::seconds);
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
