#include "autoscheduler/gpu/memory_bound/memory_bound_model.h"

#include <algorithm>
#include <cmath>

namespace tw::autoscheduler::gpu {
namespace {

/// The bytes of loads that a multiprocessor must have in flight to get its share of the bandwidth.
constexpr double kBytesInFlight = 32768;
constexpr double kSecondsPerRound = 1e-7;
constexpr double kSecondsPerBlock = 1e-9;  // The time that the GPU needs to start one block.
// The cost of a cluster-wide reduction, for each block beyond the second.
constexpr double kSecondsPerMeeting = 2e-7;
/// The time that a block spends reducing, with no loads in flight, and the extra time in a cluster.
constexpr double kSecondsPerPause = 1e-6;
constexpr double kSecondsPerClusterPause = 2.3e-6;
/// One multiprocessor can move this many times its share of the bandwidth.
constexpr double kMostShares = 2;
constexpr double kRegisters = 65536;  // The registers of one multiprocessor.

class MemoryBoundModel {
 public:
  MemoryBoundModel(const FusionGroup& kernel, const Rows& rows, const MemoryBoundTiling& tiling)
      : kernel_(kernel),
        gpu_(kernel.scheduled->target.gpu),
        rows_(rows),
        tiling_(tiling),
        passes_(number(std::max<std::int64_t>(rows.passes, 1))),
        element_bytes_(rows.element_bytes()),
        blocks_(number(positions(tiling.outer) *
                       ceil_div(positions(tiling.middle), tiling.middle_tile) *
                       ceil_div(positions(tiling.inner), tiling.inner_tile) * tiling.cluster)) {
    const double across = number(tiling.middle_tile * tiling.inner_tile);
    tile_ = across * number(holds_whole_rows() ? rows.longest : tiling.along) / tiling.cluster;
    threads_ = tiling.row_threads != 0 ? number(tiling.row_threads) * across
                                       : std::clamp(tile_ / 16, 32.0, 256.0);
    if (tiling.middle.empty() && tiling.inner_threads != 0) threads_ = number(tiling.inner_threads);
  }

  [[nodiscard]] double seconds() const {
    const double rounds =
        holds_whole_rows() ? 1 : number(ceil_div(rows_.length, tiling_.along)) * passes_;
    const double compute = compute_seconds(holds_whole_rows() ? passes_ : rounds);
    // The more threads share a row, the longer they wait for each other at barriers.
    const double waiting = 1 + 0.05 * std::max(0.0, std::log2(threads_ / 256));
    // With programmatic dependent launch, a kernel's setup overlaps the previous kernel.
    const double launch = gpu_.has_dependent_launch ? kLaunchSeconds / 2 : kLaunchSeconds;
    const double meeting = kSecondsPerMeeting * passes_ * std::max(tiling_.cluster - 2, 0);
    const double spills = std::pow(std::max(1.0, registers() * threads_ / kRegisters), 3);
    const double busy = std::max({spills * memory_seconds(), compute, blocks_ * kSecondsPerBlock});
    return launch + rounds * kSecondsPerRound + meeting + pause_seconds() +
           waiting * (busy + 0.2 * compute);
  }

 private:
  [[nodiscard]] bool holds_whole_rows() const { return tiling_.along == 0; }

  [[nodiscard]] bool reduces_across_threads() const { return rows_.length > kLongestWindow; }

  [[nodiscard]] bool writes_rows() const { return !unshared_axes(kernel_).empty(); }

  [[nodiscard]] double registers() const {
    // A kernel that writes whole rows, as softmax does, keeps them in registers as floats. Scalar
    // loads need more registers, for their addresses.
    const double each = tile_ / threads_ * (writes_rows() ? 1 : 0.75) *
                        (tiling_.row_threads != 0 && rows_.aligned == 1 ? 1.4 : 1);
    return 24 + (rows_.passes > 1 ? each : std::min(each, 32.0));
  }

  [[nodiscard]] double resident_blocks() const {
    const double threads =
        std::min<double>(kRegisters / registers(), gpu_.threads_per_multiprocessor);
    return std::clamp(std::floor(threads / threads_), 1.0, 24.0);
  }

  /// The time lost while blocks reduce and load nothing. Other resident blocks hide most of it.
  [[nodiscard]] double pause_seconds() const {
    if (!reduces_across_threads() || !is_large(kernel_)) return 0;
    const double pause = kSecondsPerPause + (tiling_.cluster > 1 ? kSecondsPerClusterPause : 0);
    const double waves = blocks_ / gpu_.multiprocessors / resident_blocks();
    return waves * pause / std::pow(resident_blocks(), 0.7);
  }

  /// The factor by which poor coalescing, using only part of a sector or a line, multiplies
  /// traffic.
  [[nodiscard]] double scatter() const {
    if (tiling_.row_threads == 0) {
      const double run = number(tiling_.inner_tile * (rows_.are_interleaved ? rows_.run : 1));
      const double piece = run * element_bytes_;
      return std::max(1.0, 64 / piece) +
             (reduces_across_threads() ? 16 / std::max(piece, 128.0) : 0);
    }
    if (rows_.run == 1) return 1;
    const double piece =
        number(std::min(tiling_.row_threads * rows_.aligned, rows_.run)) * element_bytes_;
    // The cache serves the rest of a sector to later loads of the row, but not to other blocks.
    const double sectors =
        rows_.run < rows_.length && piece < 128 ? 1 + 32 / piece : (writes_rows() ? 32 : 4) / piece;
    const double loads = tile_ / threads_ / number(rows_.aligned);
    return std::max(1.0, sectors) + 4 / std::max(piece, 16.0) + 0.003 * std::max(loads - 8, 0.0);
  }

  /// The traffic of rereading rows that are not held in registers. It is halved if the rows of all
  /// resident blocks fit in half of the L2 cache.
  [[nodiscard]] double bytes_read_again() const {
    if (holds_whole_rows()) return 0;
    const double all = number(positions(kernel_.shared) * rows_.length) * element_bytes_;
    const double running = all * std::min(1.0, gpu_.multiprocessors * resident_blocks() / blocks_);
    return all * (passes_ - 1) * (running < number(gpu_.l2_bytes) / 2 ? 0.5 : 1);
  }

  [[nodiscard]] double memory_seconds() const {
    const double bytes = (bytes_moved(kernel_) + bytes_read_again()) * scatter();
    const bool pauses = reduces_across_threads() && holds_whole_rows();
    // In a loop that reduces down columns, ptxas keeps only some of a tile's loads in flight.
    const double issued =
        tiling_.row_threads == 0 && !holds_whole_rows() && is_large(kernel_) ? 0.5 : 1;
    const double in_flight = std::min(blocks_ / gpu_.multiprocessors, resident_blocks()) * tile_ *
                             issued * (element_bytes_ + 4 * number(rows_.terms)) *
                             (pauses ? 1 - 0.6 / std::sqrt(resident_blocks()) : 1);
    // Blocks of a large pointwise kernel finish so fast that their stores are in flight too, so the
    // kernel always has enough bytes in flight.
    const double needed = rows_.passes == 0 && is_large(kernel_) ? 0 : kBytesInFlight;
    return bytes / gpu_.bytes_per_second *
           std::max(1 + 0.25 * needed / in_flight, gpu_.multiprocessors / blocks_ / kMostShares);
  }

  [[nodiscard]] double compute_seconds(double rounds) const {
    constexpr double kLoadInstructions = 2;
    double each = kLoadInstructions * number(1 + rows_.terms);
    const double points = number(positions(kernel_.shared) * rows_.length);
    for (const Member& member : kernel_.members) {
      // A member that has one result for a whole row costs little for each element.
      const double share = std::min(1.0, member.work.elements() * member.work.terms() / points);
      each += instructions(member.work) * share / passes_;
    }
    // With fewer warps than this, a multiprocessor cannot hide instruction latency.
    constexpr double kBusyWarps = 8;
    const double warps = std::ceil(blocks_ / gpu_.multiprocessors) * threads_ / 32;
    return std::max<double>(blocks_, gpu_.multiprocessors) * std::max(tile_, threads_) * rounds *
           each * 2 / gpu_.scalar_flops * std::max(1.0, kBusyWarps / warps);
  }

  const FusionGroup& kernel_;
  const sched::Gpu& gpu_;
  const Rows& rows_;
  const MemoryBoundTiling& tiling_;
  double passes_;
  double element_bytes_;
  double blocks_;
  double tile_ = 0;
  double threads_ = 0;
};

}  // namespace

double seconds_for(const FusionGroup& kernel, const Rows& rows, const MemoryBoundTiling& tiling) {
  return MemoryBoundModel(kernel, rows, tiling).seconds();
}

bool is_large(const FusionGroup& kernel) {
  return bytes_moved(kernel) > kLaunchSeconds * kernel.scheduled->target.gpu.bytes_per_second;
}

}  // namespace tw::autoscheduler::gpu
