// The constants of the cost model. benchmarks/fit.py fits them to measured trials, and writes
// constants.cpp. Unless a comment says otherwise, each is in cycles of one multiprocessor.
#pragma once

#include "schedules/target.h"

namespace tw::autoscheduler {

struct Constants {
  double launch;  ///< In microseconds, from the end of one kernel to the first block of the next.
  double cluster_launch;  ///< In microseconds: what a launch in clusters takes longer.

  // How long one unit of work occupies a part of the multiprocessor. tally.h describes the units.
  double arithmetic;
  double indexing;
  double dividing;
  double access;
  double special;
  double wavefront;
  double cache_line;
  double cache_cycle;
  double operand_byte;
  double async_byte;
  double tensor;  ///< The time of the tensor cores, over the time at their nominal rate.
  double product;
  double load_sector;
  double load_line;
  double store_sector;
  double store_line;
  double box_row;
  double window_row;
  double filled_byte;
  double cut_byte;
  double block;  ///< To start a block.
  double warp;   ///< To start each of its warps.

  // How long an access occupies the L2 cache, when all multiprocessors share the cache equally.
  double l2_load_sector;
  double l2_load_line;
  double l2_store_sector;
  double l2_store_line;
  double l2_part_sector;

  // What traffic costs in DRAM, in bytes at the nominal bandwidth.
  double byte_read;
  double byte_written;
  double byte_skipped;
  double byte_cached;  ///< The share that an intermediate in the L2 cache still costs.
  double run_read;
  double run_written;
  double split_run;

  // How long a warp that runs alone waits for each event.
  double instruction_wait;
  double index_wait;  ///< Over the time that the instruction occupies the multiprocessor.
  double special_wait;
  double access_wait;
  double load_wait;
  double load_register;
  double copy_wait;
  double shuffle;
  double barrier;
  double barrier_warp;  ///< For each warp that takes part.
  double cluster_barrier;
  double drain;
  double handover;
  double block_start;
  double ring_start;     ///< To set up the rings and roles of a block.
  double cluster_start;  ///< For each block of the cluster but the first.
  double code;           ///< To fetch an instruction for the first time.

  // How well things overlap. Each is the p of a p-norm: 1 adds times, and infinity takes the most.
  double among_units;  ///< The units of a multiprocessor, such as its ALUs and its tensor cores.
  double among_warps;  ///< The warps of one tile.
  double among_tiles;  ///< The tiles that share a multiprocessor.
  double with_copies;  ///< A main loop, and the copies that run ahead of it.
  double with_memory;  ///< The multiprocessors and DRAM.
  double per_warp;     ///< With more warps, p grows: in proportion to this power of their number.
  double exposed_epilogue;  ///< The share of an epilogue during which a producer's rings are full.
  double slot_held;         ///< For how many steps of the main loop its readers keep a slot.
  double ramp;  ///< The share of a wave of blocks during which memory idles, at both ends.
  double persistent_ramp;  ///< `ramp` for a persistent kernel.
  double cluster_idle;     ///< The share of multiprocessors that clusters of over 2 cannot use.
  double cluster_loss;     ///< The share of their time in which the blocks of a cluster idle.
  double cluster_step;     ///< The blocks of a cluster wait this long for each other at a slot.
  double power;  ///< Moving data lowers the clock: the share of L2 time that slows tensor cores.

  // Half of the reuse in a cache is lost when the data takes 1 / crowding of that cache.
  double l1_crowding;
  double l2_crowding;

  // A thread's registers are a base, a share of its tiles' registers, and some for its loads.
  double base_registers;
  double tile_register;
  double loaded_register;
  double code_register;  ///< Longer code keeps more values: times the root of its instructions.
};

/// Only Hopper has been measured. Other GPUs use its table with their own peak rates.
[[nodiscard]] const Constants& constants_for(const sched::Gpu& gpu);

/// The card of the same architecture for which candidates are ranked: an H200 for an H100. A kernel
/// that keeps up with the fastest memory also keeps up with a slower one.
[[nodiscard]] sched::Gpu with_fastest_memory(sched::Gpu gpu);

}  // namespace tw::autoscheduler
