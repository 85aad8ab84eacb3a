#include "schedules/tile/resources/occupancy.h"

#include <algorithm>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/registers.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

/// Whether all blocks of the grid are resident at once, even at 128 registers per thread.
bool is_one_wave(const Kernel& kernel) {
  constexpr int kManyRegisters = 128;
  const int blocks = kRegistersPerMultiprocessor / (kManyRegisters * kernel.threads());
  return range_of(kernel.work).max <=
         std::int64_t{blocks} * kernel.target.gpu.multiprocessors / kernel.cluster;
}

/// Whether the kernel has a loop that loads from global memory and reduces what it loads.
bool accumulates_loads(const Kernel& kernel) {
  const auto is_load = [&](const Op& op) {
    const auto* copy = std::get_if<Copy>(&op);
    return copy != nullptr && kernel.buffers.contains(copy->from.memory);
  };
  return any_within(kernel.body, [&](const Op& op) {
    return std::holds_alternative<Loop>(op) && any_within(op, is_load) && contains<Reduce>(op);
  });
}

}  // namespace

int resident_blocks(const Kernel& kernel, std::int64_t registers) {
  if (kernel.specialization) return 1;
  constexpr int kReservedPerBlock = 1024;
  const sched::Gpu& gpu = kernel.target.gpu;
  const std::int64_t shared = allocate_shared_memory(kernel).bytes + kReservedPerBlock;
  return static_cast<int>(std::max<std::int64_t>(
      1, std::min({gpu.shared_bytes_per_multiprocessor / shared,
                   std::int64_t{gpu.threads_per_multiprocessor / kernel.threads()},
                   kRegistersPerMultiprocessor / (registers * kernel.threads())})));
}

int resident_blocks(const Kernel& kernel) {
  constexpr int kMostBlocks = 16;
  const std::int64_t registers =
      live_registers(kernel, kernel.body) + 2 * std::int64_t{kSpareRegisters};
  return std::min(resident_blocks(kernel, registers), kMostBlocks);
}

std::optional<int> promised_resident_blocks(const Kernel& kernel) {
  if (kernel.specialization || kernel.turn) return resident_blocks(kernel);
  // Left to itself, ptxas may save registers by waiting for each load before it starts the next.
  const bool multiplies = std::ranges::any_of(kernel.body, contains<Multiply>);
  if (!multiplies && (is_one_wave(kernel) || accumulates_loads(kernel))) return 1;
  return {};
}

}  // namespace tw::tile
