// The tilings of a flash-attention kernel (see chain.h) that fit a GPU, and their cost model.
#pragma once

#include <vector>

#include "autoscheduler/gpu/chains/chain.h"

namespace tw::autoscheduler::gpu {

struct ChainTiling {
  int rows = 1;
  int links = 0;
  int columns = 0;  ///< The tile's width in columns, or 0 for all the columns.
  int depth = 0;    ///< The terms of the first sum in one step, or 0 for all of them.
  int slots = 2;
  /// The shared-memory buffers for the operand that does not depend on the links: Q, in attention.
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
  double seconds = 0;

  /// The rows of a tile that hold data rather than padding.
  [[nodiscard]] int real_rows(const Chain& chain) const {
    return chain.row_period != 0 ? chain.row_period : rows;
  }
};

/// The tilings that fit `gpu`, with the fastest predicted first.
[[nodiscard]] std::vector<ChainTiling> tilings_for(const Chain& chain, const sched::Gpu& gpu);

}  // namespace tw::autoscheduler::gpu
