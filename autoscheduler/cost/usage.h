// Walks a finished tile program, and counts what it asks of the GPU. Loops multiply, and branches
// count as often as they are taken. No constant of the cost model enters here, so fitting those
// constants needs each kernel lowered only once.
#pragma once

#include "autoscheduler/cost/tally.h"
#include "schedules/tile/ir/program.h"

namespace tw::autoscheduler {

struct Usage {
  // What an average tile needs, divided by what can overlap. The *main loop* is the part of the
  // program from its first multiply or pipelined copy to its last.
  Tally ahead;       ///< Copies that run ahead of their readers, in a producer or in a pipeline.
  Tally in_loop;     ///< The main loop, but for `ahead` and `overlapped`.
  Tally overlapped;  ///< What warps do while their own asynchronous multiplies run.
  Tally outside;     ///< Everything else, such as an epilogue or a whole softmax.
  /// Of the shared tile whose copies run least far ahead: how often a tile fills it, and its slots.
  double fills = 0;
  double slots = 1;

  double tiles = 0;  ///< The blocks of a cluster count separately.
  double warps = 0;  ///< The warps that compute one tile.
  double teams = 1;  ///< The tiles that a block computes at once: several under pingpong.
  double threads = 0;
  double cluster = 1;
  double live_registers = 0;  ///< The most that a thread's tiles take at once.
  double register_limit = 1;
  double most_blocks = 1;  ///< The blocks on a multiprocessor, unless registers allow fewer.
  double working_set = 0;  ///< The most bytes that one load of a tile brings into the L1 cache.
  double code = 0;         ///< The instructions in the kernel's code.
  bool has_producer = false;
  bool is_persistent = false;

  // The traffic of the whole kernel to and from DRAM.
  double bytes_read = 0;
  double bytes_written = 0;
  double bytes_skipped = 0;  ///< What tiles leave unwritten in the sectors that they write.
  double runs_read = 0;      ///< The contiguous stretches of memory in which tiles read.
  double runs_written = 0;
  double split_runs = 0;  ///< The written runs that share their end sectors with other tiles.
  /// The part of the traffic that is to intermediates, which the L2 cache may keep between kernels.
  double bytes_between = 0;

  /// Above 1, the kernel is expected to spill.
  [[nodiscard]] double register_pressure() const {
    return (live_registers + tile::kSpareRegisters) / register_limit;
  }
};

/// `kernel` must have been through all passes. `sizes` has a value for each dim.
[[nodiscard]] Usage usage_of(const tile::Kernel& kernel,
                             const std::map<std::string, std::int64_t>& sizes);

}  // namespace tw::autoscheduler
