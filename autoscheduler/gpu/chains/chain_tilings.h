// Proposes the tilings of a chain's kernel (see chain_kernel.h).
#pragma once

#include <vector>

#include "autoscheduler/gpu/chains/chain_kernel.h"

namespace tw::autoscheduler::gpu {

struct ChainTiling {
  int rows = 1;
  int links = 0;
  int columns = 0;  ///< The tile's width in columns, or 0 for all the columns.
  int depth = 0;    ///< The terms of a producer in one step, or 0 for all of them.
  int slots = 2;
  /// The shared-memory buffers for an operand that does not depend on the links: Q, in attention.
  int fixed_slots = 1;
  int warps = 4;
  bool on_tensor_cores = false;
  bool holds_rows = false;  ///< Each thread holds whole rows, so no reduction crosses threads.
  bool specialized = false;
  bool persistent = false;
  int cluster = 1;
  /// The links that one block takes, or 0 for all. With fewer (split-KV, as in flash decoding), a
  /// second kernel merges the partial results.
  std::int64_t links_per_block = 0;
  double seconds = 0;  ///< A rough time, which only orders the proposals.

  /// The rows of a tile that hold data rather than padding.
  [[nodiscard]] int real_rows(const ChainKernel& kernel) const {
    return kernel.row_period != 0 ? kernel.row_period : rows;
  }
  /// The slots of a mixer's operand, which is staged once for all the steps of a producer.
  [[nodiscard]] int mixer_slots() const { return depth != 0 ? std::min(slots, 2) : slots; }
};

/// A few dozen different tilings that are likely to fit `gpu`, the most promising first.
[[nodiscard]] std::vector<ChainTiling> tilings_for(const ChainKernel& kernel,
                                                   const sched::Gpu& gpu);

}  // namespace tw::autoscheduler::gpu
