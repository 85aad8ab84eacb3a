// Models what it costs a block to load the operand tiles of one iteration of a matmul's K loop.
#pragma once

#include "autoscheduler/gpu/products/product_tilings.h"

namespace tw::autoscheduler::gpu {

struct Loads {
  double engine_cycles = 0;  ///< The cycles that the multiprocessor takes to issue the copies.
  /// The cycles that the L2 cache takes to serve them, when all multiprocessors load at once.
  double cache_cycles = 0;
  /// The bytes that the block fetches itself, without those that its cluster multicasts to it.
  double fetched_bytes = 0;
  double instructions = 0;  ///< The thread instructions that copy the operands which TMA cannot.
  bool through_registers = false;
};

[[nodiscard]] Loads loads_of(const ProductProblem& problem, const Tiling& tiling);

}  // namespace tw::autoscheduler::gpu
