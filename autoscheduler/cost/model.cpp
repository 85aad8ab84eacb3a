#include "autoscheduler/cost/model.h"

#include <algorithm>
#include <cmath>

namespace tw::autoscheduler {
namespace {

/// ptxas keeps about this many registers of loads in flight at most.
constexpr double kMostLoadedRegisters = 64;

/// The time of activities that overlap in part. See Constants::among_units.
double overlapping(std::initializer_list<double> times, double p) {
  const double most = std::max(times);
  double sum = 0;
  for (const double time : times) sum += time > 0 ? std::pow(time / most, p) : 0;
  return most * std::pow(sum, 1 / p);
}

/// The time that `count` equal tasks take side by side. One would take `alone`, and would occupy
/// what they share for `busy` of that. So few tasks are bound by latency, and many by throughput.
double sharing_units(double alone, double busy, double count, double p) {
  if (count <= 1) return std::max(alone, busy);
  return overlapping({std::max(alone, busy), busy * std::pow(std::pow(count, p) - 1, 1 / p)}, p);
}

Tally sum_of(std::initializer_list<Tally> tallies) {
  Tally sum;
  for (const Tally& tally : tallies) sum.add(tally);
  return sum;
}

/// All times are in cycles.
class Model {
 public:
  Model(const Usage& usage, const sched::Gpu& gpu, const Constants& constants)
      : usage_(usage),
        gpu_(gpu),
        k_(constants),
        all_(sum_of({usage.ahead, usage.in_loop, usage.overlapped, usage.outside})) {}

  [[nodiscard]] double seconds() const {
    const double l2 = usage_.tiles * in_l2_cache() / gpu_.multiprocessors;
    const double power = all_[tensor_flops] > 0 ? k_.power * l2 : 0;
    const double ramp =
        (usage_.is_persistent ? k_.persistent_ramp : k_.ramp) * concurrent_tiles() / rounds();
    const double cycles =
        overlapping({std::max(on_multiprocessors() + power, l2), in_dram() * (1 + ramp)},
                    k_.with_memory * std::pow(concurrent_tiles() * usage_.warps / 4, k_.per_warp));
    const double launch = k_.launch + (usage_.cluster > 1 ? k_.cluster_launch : 0);
    const double loss = usage_.cluster > 1 ? k_.cluster_loss : 0;
    return launch * 1e-6 + (kernel_prologue() + cycles * (1 + loss)) / hertz();
  }

 private:
  using enum Unit;

  /// A cycle is the time in which a multiprocessor issues 128 float32 instructions.
  [[nodiscard]] double hertz() const { return gpu_.scalar_flops / (256.0 * gpu_.multiprocessors); }

  [[nodiscard]] double on_tensor_cores(const Tally& work) const {
    const double flops_per_cycle = gpu_.tensor_flops / gpu_.multiprocessors / hertz();
    return k_.tensor * work[tensor_flops] / flops_per_cycle + k_.product * work[products];
  }

  [[nodiscard]] double in_copy_engine(const Tally& work) const {
    return k_.box_row * work[box_rows] + k_.window_row * work[window_rows] +
           k_.filled_byte * work[filled_bytes] + k_.cut_byte * work[cut_bytes];
  }

  /// The sectors that come from the L2 cache, with those that the L1 cache was too small to keep.
  [[nodiscard]] double fetched(const Tally& work) const {
    const double crowding = k_.l1_crowding * usage_.working_set * resident_tiles() /
                            gpu_.shared_bytes_per_multiprocessor;
    return work[load_sectors] + work[cached_sectors] * (1 - 1 / (1 + crowding * crowding));
  }

  /// How long `work` occupies the units of a multiprocessor.
  [[nodiscard]] double busy(const Tally& work) const {
    return overlapping(
        {k_.arithmetic * work[arithmetic] + k_.indexing * work[indexing] +
             k_.dividing * work[dividing] + k_.access * work[accesses],
         k_.special * work[special],
         k_.wavefront * work[wavefronts] + k_.cache_line * work[cache_lines] +
             k_.cache_cycle * work[cache_cycles] + k_.operand_byte * work[operand_bytes] +
             k_.async_byte * work[async_bytes],
         on_tensor_cores(work), in_copy_engine(work),
         k_.load_sector * fetched(work) + k_.load_line * work[load_lines],
         k_.store_sector * work[store_sectors] + k_.store_line * work[store_lines]},
        k_.among_units);
  }

  /// How long one of `warps` warps takes for its share of `work`, if nothing else is in its way.
  [[nodiscard]] double waiting(const Tally& work, double warps) const {
    const double own =
        k_.instruction_wait * work[arithmetic] +
        k_.index_wait * (k_.indexing * work[indexing] + k_.dividing * work[dividing]) +
        k_.special_wait * work[special] + k_.access_wait * work[accesses];
    return own / warps + k_.load_wait * work[load_waits] + k_.load_register * work[load_registers] +
           k_.shuffle * work[shuffles] + (k_.barrier + k_.barrier_warp * warps) * work[barriers] +
           k_.cluster_barrier * work[cluster_barriers] + k_.drain * work[drains] +
           (k_.handover + (usage_.cluster > 1 ? k_.cluster_step : 0)) * work[handovers];
  }

  /// The main loop, if its data were always there. Each warpgroup alternates between the tensor
  /// cores and its own instructions, and the others fill its gaps.
  [[nodiscard]] double computing() const {
    const Tally own = usage_.has_producer ? usage_.in_loop : sum_of({usage_.in_loop, usage_.ahead});
    const double groups = std::max(usage_.warps / 4, 1.0);
    const double multiplying =
        std::max(on_tensor_cores(own), k_.operand_byte * own[operand_bytes]) / groups;
    const double alone =
        waiting(own, usage_.warps) +
        overlapping({multiplying, waiting(usage_.overlapped, usage_.warps)}, k_.among_units);
    return sharing_units(alone, busy(sum_of({own, usage_.overlapped})) / groups, groups,
                         k_.among_warps);
  }

  [[nodiscard]] double copying() const {
    return overlapping({usage_.has_producer ? waiting(usage_.ahead, 4) : 0, busy(usage_.ahead)},
                       k_.with_copies);
  }

  /// The main loop. A slot is in use from the start of its copy until its readers are done, so few
  /// slots bound the pace even where no unit does.
  [[nodiscard]] double looping(double epilogue) const {
    const double slots =
        usage_.fills == 0
            ? 0
            : (k_.copy_wait * usage_.fills + copying() + k_.slot_held * computing()) / usage_.slots;
    return overlapping(
        {computing() + epilogue, std::max(copying(), slots) + k_.exposed_epilogue * epilogue},
        k_.with_copies);
  }

  /// The time of one tile that has a multiprocessor to itself.
  [[nodiscard]] double one_tile() const {
    const double outside =
        overlapping({waiting(usage_.outside, usage_.warps), busy(usage_.outside)}, k_.among_warps);
    if (usage_.has_producer && usage_.is_persistent) return looping(outside);
    return (usage_.is_persistent ? 0 : block_prologue()) + looping(0) + outside;
  }

  /// From the start of a block until its pipeline is full.
  [[nodiscard]] double block_prologue() const {
    return k_.block_start + (usage_.fills > 0 ? k_.copy_wait : 0) +
           (usage_.has_producer ? k_.ring_start : 0) + k_.cluster_start * (usage_.cluster - 1);
  }

  /// What a kernel pays once, however many tiles it has.
  [[nodiscard]] double kernel_prologue() const {
    return k_.code * usage_.code + (usage_.is_persistent ? block_prologue() : 0);
  }

  /// How many tiles fit on a multiprocessor. ptxas decides the registers, so they are estimated,
  /// and the quotient loses the half that rounding down would take on average.
  [[nodiscard]] double resident_tiles() const {
    if (usage_.has_producer) return usage_.teams;
    const double loaded = all_[load_registers] / std::max(all_[load_waits], 1.0);
    const double registers = k_.base_registers + k_.tile_register * usage_.live_registers +
                             k_.loaded_register * std::min(loaded, kMostLoadedRegisters) +
                             k_.code_register * std::sqrt(usage_.code);
    const double fitting = tile::kRegistersPerMultiprocessor / (registers * usage_.threads);
    return std::clamp(fitting - 0.5, 1.0, usage_.most_blocks);
  }

  /// How many tiles the busiest multiprocessor computes.
  [[nodiscard]] double rounds() const {
    const double usable = gpu_.multiprocessors * (usage_.cluster > 2 ? 1 - k_.cluster_idle : 1);
    return std::ceil(usage_.tiles / usable);
  }

  /// A small grid has fewer tiles than would fit.
  [[nodiscard]] double concurrent_tiles() const { return std::min(resident_tiles(), rounds()); }

  [[nodiscard]] double on_multiprocessors() const {
    const double launching = usage_.is_persistent ? 0 : k_.block + k_.warp * usage_.warps;
    // Teams take turns at the main loop, so that is as good as one more unit.
    const double turn = usage_.teams > 1 ? looping(0) : 0;
    const double shared = std::max(overlapping({busy(all_), launching}, k_.with_copies), turn);
    return sharing_units(one_tile(), shared, concurrent_tiles(), k_.among_tiles) * rounds() /
           concurrent_tiles();
  }

  [[nodiscard]] double in_l2_cache() const {
    const double own = 1 - all_[shared_sectors] / std::max(all_[load_sectors], 1.0);
    return own * (k_.l2_load_sector * fetched(all_) + k_.l2_load_line * all_[load_lines]) +
           k_.l2_store_sector * all_[store_sectors] + k_.l2_store_line * all_[store_lines] +
           k_.l2_part_sector * all_[part_sectors];
  }

  /// DRAM is fastest in long bursts, so each run of bytes costs something beside its bytes.
  [[nodiscard]] double in_dram() const {
    const double all = usage_.bytes_read + usage_.bytes_written + 1;
    const double cached =
        usage_.bytes_between / all /
        (1 + std::pow(k_.l2_crowding * all / static_cast<double>(gpu_.l2_bytes), 2));
    const double bytes = k_.byte_read * usage_.bytes_read + k_.byte_written * usage_.bytes_written +
                         k_.byte_skipped * usage_.bytes_skipped + k_.run_read * usage_.runs_read +
                         k_.run_written * usage_.runs_written + k_.split_run * usage_.split_runs;
    return bytes * std::lerp(1, k_.byte_cached, cached) / gpu_.bytes_per_second * hertz();
  }

  const Usage& usage_;
  const sched::Gpu& gpu_;
  const Constants& k_;
  Tally all_;
};

}  // namespace

double seconds_of(const Usage& usage, const sched::Gpu& gpu, const Constants& constants) {
  return usage.tiles == 0 ? 0 : Model(usage, gpu, constants).seconds();
}

}  // namespace tw::autoscheduler
