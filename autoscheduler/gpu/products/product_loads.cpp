#include "autoscheduler/gpu/products/product_loads.h"

#include <algorithm>
#include <numeric>

#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::kLineBytes;

// These costs were fitted on an H100, and are in cycles of one multiprocessor.
constexpr double kCyclesPerRow = 1.7;
// For a row that starts in the middle of a 32-byte sector.
constexpr double kCyclesPerSplitRow = 2.7;
constexpr double kCyclesPerAsyncRow = 2.1;  // The extra cost of cp.async over TMA.
constexpr double kCyclesPerWindow = 3.3;
// The rate at which TMA writes zeros for out-of-bounds elements.
constexpr double kFilledBytesPerCycle = 16;

/// The L2 cost of one row, measured on an H100. The cache is limited by requests rather than bytes:
/// a row that straddles two lines makes two requests, and one that straddles sectors costs more
/// still.
double cache_cycles_per_row(int bytes, int alignment) {
  if (bytes < kLineBytes) return alignment < 32 ? 4.2 : 1.8;
  return alignment < 32 ? 4.6 : alignment < 64 ? 3.4 : alignment < kLineBytes ? 3 : 2;
}

/// The tile of one GEMM operand, which is copied in rows of at most one cache line.
class Operand {
 public:
  Operand(const ProductProblem& problem, const Tiling& tiling, std::size_t n)
      : product_(problem.product),
        tiling_(tiling),
        side_(problem.product.sides.at(n)),
        n_(n),
        extent_(tiling.tile.at(n)),
        copies_(n == 0 ? problem.first_sides : problem.products) {
    if (n == 1 && tiling.second_stays)
      copies_ *= problem.gpu.multiprocessors / number(tiling.tiles_along(product_, 0));
  }

  void add_to(Loads& loads) const {
    const bool is_shared = comes_in_boxes() && n_ != tiling_.cluster_side;
    const double share = copies_ / static_cast<double>(is_shared ? tiling_.cluster : 1);
    const double bytes = share * extent_ * tiling_.depth * side_.bytes;
    const int row =
        std::gcd(kLineBytes, (side_.along_depth ? tiling_.depth : extent_) * side_.bytes);
    loads.fetched_bytes += bytes;
    if (comes_in_boxes()) {
      // In convolutions, multicasting the weights to a cluster of two measured no faster than
      // loading them in each block.
      const bool gains_nothing = tiling_.cluster == 2 && is_shared && !side_.is_window &&
                                 product_.sides.at(1 - n_).is_window;
      loads.engine_cycles += (gains_nothing ? 2 : 1) * bytes *
                             (cycles_per_row() / row + outside() / kFilledBytesPerCycle);
    } else {
      loads.instructions += instructions_per_element() * extent_ * tiling_.depth;
      loads.through_registers |= !side_.is_plain || run() * side_.bytes < 4;
    }
    const bool is_wide = side_.is_plain && run() * side_.bytes == 16;
    if (!comes_in_boxes() && is_wide && side_.alignment < 32) {
      loads.engine_cycles += bytes / row * (kCyclesPerSplitRow + kCyclesPerAsyncRow);
    }
    // Narrow loads of windows go through the L1 cache, which serves the overlap, so they are not
    // charged to the L2 cache.
    if (is_wide || !side_.is_window) {
      loads.cache_cycles += bytes / row * cache_cycles_per_row(row, side_.alignment);
    }
  }

 private:
  [[nodiscard]] bool is_patch() const { return n_ == 0 && tiling_.patch != 0; }

  [[nodiscard]] bool comes_in_boxes() const {
    return tiling_.specialized &&
           side_.box_depth >= std::min(tiling_.depth, kLineBytes / side_.bytes) &&
           (side_.box_fuses || tiling_.fused.at(n_) == 1 || is_patch());
  }

  /// TMA's im2col mode loads a window one pixel at a time, far more slowly than it loads a box.
  [[nodiscard]] double cycles_per_row() const {
    if (side_.is_window && !is_patch()) return kCyclesPerWindow;
    return side_.alignment < 32 ? kCyclesPerSplitRow : kCyclesPerRow;
  }

  /// The fraction of a tile that is out of bounds: past the end of K, or of an M or N that is
  /// shorter than the tile.
  [[nodiscard]] double outside() const {
    const std::int64_t terms = std::max<std::int64_t>(positions(product_.run), 1);
    const std::int64_t covered = ceil_div(terms, tiling_.depth) * tiling_.depth * extent_;
    const std::int64_t inside = terms * std::min<std::int64_t>(positions(side_.axes), extent_);
    return 1 - static_cast<double>(inside) / static_cast<double>(covered);
  }

  /// How many elements a thread loads at once. A K that is no multiple of the vector narrows it.
  [[nodiscard]] int run() const {
    if (side_.along_depth)
      return std::gcd(side_.run, static_cast<int>(positions(product_.run) % 16));
    return side_.bytes == 2 || !product_.on_tensor_cores ? side_.run : 1;
  }

  [[nodiscard]] double instructions_per_element() const {
    const bool is_single = run() == 1;
    // Each fused axis of a window costs a division for each load.
    const bool divides_position = side_.is_window && side_.axes.size() > 1 && tiling_.patch == 0;
    const bool divides_term = side_.is_window && product_.passes.empty();
    const double per_load = (is_single ? 20 : 8) + (divides_position ? (is_single ? 8 : 24) : 0) +
                            (divides_term && is_single ? 12 : 0);
    return per_load / run() + (side_.is_plain ? 0 : 6);
  }

  const Product& product_;
  const Tiling& tiling_;
  const Side& side_;
  std::size_t n_;
  int extent_;
  double copies_;  ///< How many tiles of this operand are loaded for each tile of the result.
};

}  // namespace

Loads loads_of(const ProductProblem& problem, const Tiling& tiling) {
  Loads loads{.through_registers = !problem.gpu.has_async_copy};
  for (std::size_t n = 0; n < 2; ++n) Operand(problem, tiling, n).add_to(loads);
  // The rates above were measured with TMA. For a GPU without TMA the model counts only bytes.
  if (!problem.gpu.has_tensor_copy) loads.cache_cycles = loads.fetched_bytes / 64;
  return loads;
}

}  // namespace tw::autoscheduler::gpu
