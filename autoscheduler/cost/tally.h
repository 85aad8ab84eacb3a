// The quantities that the cost model counts in a tile program.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tw::autoscheduler {

enum class Unit : std::uint8_t {
  // Work, summed over the warps that compute one tile.
  arithmetic,      ///< Warp instructions on values.
  indexing,        ///< Warp instructions on addresses, masks and loop counters.
  dividing,        ///< Warp instructions that divide an index, other than by shifting.
  special,         ///< Warp instructions of the special-function unit, such as ex2.
  accesses,        ///< Warp instructions that load or store.
  wavefronts,      ///< Cycles of shared memory that the warps take, with bank conflicts.
  cache_lines,     ///< The lines that each global access of a warp touches in the L1 cache.
  cache_cycles,    ///< The cycles that those accesses take there, with bank conflicts.
  cached_sectors,  ///< The sectors that loads find there, if the cache is large enough.
  operand_bytes,   ///< What the tensor cores read from shared memory.
  tensor_flops,    ///< As if on 16-bit operands, so that TF32 counts twice.
  products,        ///< Tensor-core instructions, for each warp.
  load_sectors,    ///< The 32-byte sectors that come from the L2 cache.
  load_lines,      ///< The requests that bring them. Each is within one 128-byte line.
  shared_sectors,  ///< Those of the sectors that another block of the cluster fetches.
  store_sectors,
  store_lines,
  part_sectors,  ///< How much of the stored sectors an instruction leaves unwritten.
  box_rows,      ///< The rows that TMA loads.
  window_rows,   ///< The pixels that TMA loads in its im2col mode.
  filled_bytes,  ///< The zeros that TMA writes for rows outside the tensor.
  cut_bytes,     ///< The zeros that it writes for the rest of a row that starts inside.
  async_bytes,   ///< The bytes that cp.async copies.
  // Waits, as often as one warp meets them.
  load_waits,      ///< For the results of global loads.
  load_registers,  ///< The registers that those loads fill.
  shuffles,        ///< For one round of warp shuffles.
  barriers,
  cluster_barriers,
  drains,     ///< For the tensor cores to finish all that the warp has started.
  handovers,  ///< For a slot of a ring buffer.
  count,
};

class Tally {
 public:
  [[nodiscard]] double& operator[](Unit unit) {
    return amounts_.at(static_cast<std::size_t>(unit));
  }
  [[nodiscard]] double operator[](Unit unit) const {
    return amounts_.at(static_cast<std::size_t>(unit));
  }
  void add(const Tally& more, double times = 1) {
    for (std::size_t n = 0; n < amounts_.size(); ++n) amounts_.at(n) += times * more.amounts_.at(n);
  }

 private:
  std::array<double, static_cast<std::size_t>(Unit::count)> amounts_{};
};

}  // namespace tw::autoscheduler
