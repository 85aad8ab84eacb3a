// The tilings that fit a GPU for a chain of two sums, and how long each should take.
#pragma once

#include <vector>

#include "autoscheduler/gpu/chain.h"

namespace tw::autoscheduler::gpu {

struct ChainTiling {
  int rows = 1;
  int links = 0;
  int columns = 0;  ///< 0 for all.
  int depth = 0;    ///< 0 for all.
  int slots = 2;
  int fixed_slots = 1;  ///< For the operand that does not change with the links.
  int warps = 4;
  bool on_tensor_cores = false;
  bool holds_rows = false;  ///< Each thread has whole rows, and so exchanges nothing.
  bool specialized = false;
  bool persistent = false;
  int cluster = 1;
  std::int64_t links_per_block = 0;  ///< 0 for all. With fewer, another kernel merges the parts.
  double seconds = 0;

  /// The rows of a tile that are no padding.
  [[nodiscard]] int real_rows(const Chain& chain) const {
    return chain.row_period != 0 ? chain.row_period : rows;
  }
};

/// The fastest first.
[[nodiscard]] std::vector<ChainTiling> tilings_for(const Chain& chain, const sched::Gpu& gpu);

}  // namespace tw::autoscheduler::gpu
