// What a tiling of a matrix product needs of a GPU, and how long it should take.
#pragma once

#include "autoscheduler/gpu/product_tilings.h"

namespace tw::autoscheduler::gpu {

/// None of this depends on the number of slots.
struct Estimate {
  int slot_bytes = 0;
  int other_shared_bytes = 0;
  int sums_per_thread = 0;
  bool would_spill = false;
  bool is_persistent = false;
  bool is_gathering = false;  ///< Through registers, on a GPU that has better ways.
};
[[nodiscard]] Estimate estimate(const ProductProblem& problem, const Tiling& tiling);

[[nodiscard]] double seconds_of(const ProductProblem& problem, const Tiling& tiling);

}  // namespace tw::autoscheduler::gpu
