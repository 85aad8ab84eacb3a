// What it costs a block to bring in the operands of one step of a matrix product.
#pragma once

#include "autoscheduler/gpu/product_tilings.h"

namespace tw::autoscheduler::gpu {

struct Loads {
  double engine_cycles = 0;  ///< That the multiprocessor takes to ask for them.
  double cache_cycles = 0;   ///< Of its share of the L2 cache, when all load at once.
  double fetched_bytes = 0;  ///< Less what the cluster's other blocks send it.
  double instructions = 0;   ///< Of threads that copy what TMA cannot.
  bool through_registers = false;
};

[[nodiscard]] Loads loads_of(const ProductProblem& problem, const Tiling& tiling);

}  // namespace tw::autoscheduler::gpu
