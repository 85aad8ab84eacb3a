// The cost model of a matmul tiling: the shared memory and registers it needs, and its time.
#pragma once

#include "autoscheduler/gpu/products/product_tilings.h"

namespace tw::autoscheduler::gpu {

/// A tiling's resource needs. None depends on the number of pipeline stages (Tiling::slots).
struct Estimate {
  int slot_bytes = 0;
  int other_shared_bytes = 0;
  int sums_per_thread = 0;
  bool would_spill = false;
  bool is_persistent = false;
  /// Operands are copied through registers, although the GPU has cp.async.
  bool is_gathering = false;
};
[[nodiscard]] Estimate estimate(const ProductProblem& problem, const Tiling& tiling);

[[nodiscard]] double seconds_of(const ProductProblem& problem, const Tiling& tiling);

}  // namespace tw::autoscheduler::gpu
