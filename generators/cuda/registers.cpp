#include "generators/cuda/registers.h"

#include <algorithm>

#include "schedules/tile/walk.h"

namespace tw::cuda {
namespace {

using namespace tile;

RegisterTrade trade(const tile::Kernel& kernel, int producer) {
  const int consumers = kernel.specialization->consumers;
  const int total = kernel.registers_at_launch() * (consumers + 1);
  return {producer,
          std::min(248, (total - producer) / consumers / kRegisterGranule * kRegisterGranule)};
}

int least_for_producer(const tile::Kernel& kernel) {
  if (!has_lone_producer(kernel)) return 56;
  return kernel.specialization->consumers == 2 ? 40 : 32;
}

}  // namespace

std::int64_t registers_of(const Tile& tile) {
  const int bytes = tile.packed ? ir::bytes_of(tile.type) : std::max(4, ir::bytes_of(tile.type));
  std::int64_t elements = 1;
  for (const Digit& digit : tile.layout->offset) elements *= digit.size;
  return (elements * bytes + 3) / 4;
}

std::int64_t live_registers(const tile::Kernel& kernel, const Block& block) {
  std::vector<Effects> effects;
  effects.reserve(block.size());
  for (const Op& op : block) effects.push_back(effects_of(op));
  std::vector<std::int64_t> live(block.size());
  for (const auto& [name, tile] : kernel.tiles) {
    if (tile.space != Space::registers || !tile.layout) continue;
    const auto first = static_cast<std::size_t>(
        std::ranges::find_if(effects, [&](auto& e) { return e.touches(name); }) - effects.begin());
    if (first == block.size() || !blocks_in(block[first]).empty()) continue;
    std::size_t last = block.size() - 1;
    while (!effects[last].touches(name)) --last;
    const auto is_load = [](const Op& op) { return std::holds_alternative<Copy>(op); };
    const bool is_own =
        !effects[first].reads.contains(name) && effects[first].writes.contains(name);
    // A tile may give its registers to the result of its last use, unless that is a loop.
    const std::size_t end = blocks_in(block[last]).empty() ? last : last + 1;
    if (!is_own || std::all_of(block.data() + first, block.data() + end, is_load)) continue;
    for (std::size_t n = first; n < end; ++n) live[n] += registers_of(tile);
  }
  std::int64_t most = 0;
  for (std::size_t n = 0; n < block.size(); ++n) {
    most = std::max(most, live[n]);
    for (const Block* inner : blocks_in(block[n])) {
      most = std::max(most, live[n] + live_registers(kernel, *inner));
    }
  }
  return most;
}

bool has_lone_producer(const tile::Kernel& kernel) {
  return std::ranges::none_of(kernel.rings,
                              [](const Ring& ring) { return ring.has_async || ring.has_stores; });
}

int register_limit(const tile::Kernel& kernel) {
  if (!kernel.specialization) return kernel.registers_at_launch();
  return std::max(kernel.registers_at_launch(), trade(kernel, least_for_producer(kernel)).consumer);
}

std::optional<RegisterTrade> register_trade(const tile::Kernel& kernel) {
  if (!kernel.specialization || kernel.registers_at_launch() == kMostRegisters) return {};
  int producer = least_for_producer(kernel);
  // A producer that gathers keeps whatever the consumers can spare.
  const std::int64_t needed = live_registers(kernel, kernel.body) + 2 * kSpareRegisters;
  while (!has_lone_producer(kernel) && producer < kernel.registers_at_launch() &&
         trade(kernel, producer + kRegisterGranule).consumer >= needed) {
    producer += kRegisterGranule;
  }
  const RegisterTrade result = trade(kernel, producer);
  if (result.consumer <= kernel.registers_at_launch()) return {};
  return result;
}

}  // namespace tw::cuda
