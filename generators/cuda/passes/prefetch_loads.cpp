#include <algorithm>

#include "generators/cuda/passes/passes.h"
#include "generators/cuda/registers.h"
#include "schedules/tile/walk.h"

namespace tw::cuda {

using namespace tile;

void prefetch_loads(tile::Kernel& kernel) {
  // Without warpgroups, the operands' fragments need the registers, and other blocks hide latency.
  if (!kernel.specialization) return;
  for_each_block(kernel.body, [&](Block& block) {
    const auto multiplies = [&](const Op& op) {
      const auto* loop = std::get_if<Loop>(&op);
      return loop != nullptr && loop->variable != kernel.turn && contains<Multiply>(op);
    };
    const auto loop = std::ranges::find_if(block, multiplies);
    if (loop == block.end()) return;
    const auto is_setup = [](const Op& op) { return std::holds_alternative<Let>(op); };
    auto front = std::ranges::find_if_not(block, is_setup);
    std::int64_t room = register_limit(kernel) - kSpareRegisters - live_registers(kernel, block);
    for (auto op = loop; op != block.end(); ++op) {
      const auto* copy = std::get_if<Copy>(&*op);
      if (copy == nullptr || !kernel.buffers.contains(copy->from.memory) ||
          !register_reads(*op).empty() || registers_of(kernel.tiles.at(copy->to)) > room) {
        continue;
      }
      room -= registers_of(kernel.tiles.at(copy->to));
      std::rotate(front++, op, op + 1);
    }
  });
}

}  // namespace tw::cuda
