#include "schedules/tile/resources/registers.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

constexpr int kMostForProducer = 136;

RegisterTrade trade(const Kernel& kernel, int producer) {
  const int consumers = kernel.specialization->consumers;
  const int total = kernel.registers_at_launch() * (consumers + 1);
  return {producer,
          std::min(248, (total - producer) / consumers / kRegisterGranule * kRegisterGranule)};
}

int least_for_producer(const Kernel& kernel) {
  if (!has_lone_producer(kernel)) return 56;
  return kernel.specialization->consumers == 2 ? 40 : 32;
}

using Tiles = std::set<std::string>;

/// Backward liveness analysis of register tiles. `most` is the peak number of live registers.
class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) : kernel_(kernel) {}

  std::int64_t most = 0;

  Tiles before(const Block& block, Tiles live) {
    // ptxas interleaves loads with the operation that follows them, so a tile that only this
    // operation reads is never live as a whole. `passing` holds such tiles.
    Tiles passing;
    const std::vector<Tiles> operands = operands_in_flight(block);
    const Tiles outer = in_flight_;
    for (const Op& op : std::views::reverse(block)) {
      in_flight_ = operands[&op - block.data()];
      in_flight_.insert(outer.begin(), outer.end());
      if (!blocks_in(op).empty()) {
        live = before_nested(op, live);
        passing.clear();
        continue;
      }
      const Effects effects = effects_of(op);
      if (!std::holds_alternative<Copy>(op)) passing = fresh_loads(block, op, effects.reads, live);
      for (const std::string& name : effects.writes) live.erase(name);
      live.insert(effects.reads.begin(), effects.reads.end());
      note(live, passing);
    }
    in_flight_ = outer;
    return live;
  }

 private:
  /// For each operation of `block`, the operands A that earlier Multiplies are still reading.
  static std::vector<Tiles> operands_in_flight(const Block& block) {
    std::vector<Tiles> operands(block.size());
    const auto waits = [](const Op& op) { return is_sync(op, Sync::Kind::await_products); };
    if (std::ranges::none_of(block, waits)) return operands;
    std::deque<std::string> queue;
    // The second round starts with what a loop's previous iteration leaves in flight.
    for (std::size_t n = 0; n < 2 * block.size(); ++n) {
      const Op& op = block[n % block.size()];
      while (waits(op) && std::ssize(queue) > std::get<Sync>(op).value.offset()) queue.pop_front();
      operands[n % block.size()] = {queue.begin(), queue.end()};
      if (const Multiply* multiply = asynchronous(op)) queue.push_back(multiply->a.tile);
    }
    return operands;
  }

  Tiles before_nested(const Op& op, const Tiles& after) {
    Tiles live;
    for (const Block* inner : blocks_in(op)) live.merge(before(*inner, after));
    const auto* loop = std::get_if<Loop>(&op);
    if (loop == nullptr) return live;
    live.insert(after.begin(), after.end());
    return before(loop->body, live);
  }

  static Tiles fresh_loads(const Block& block, const Op& op, const Tiles& reads,
                           const Tiles& after) {
    Tiles loaded;
    for (const Op* earlier = &op; earlier != block.data();) {
      const auto* copy = std::get_if<Copy>(--earlier);
      if (copy == nullptr) break;
      if (reads.contains(copy->to) && !after.contains(copy->to)) loaded.insert(copy->to);
    }
    return loaded;
  }

  void note(Tiles live, const Tiles& passing) {
    live.insert(in_flight_.begin(), in_flight_.end());
    std::int64_t held = 0;
    for (const std::string& name : live) {
      const auto tile = kernel_.tiles.find(name);
      if (tile != kernel_.tiles.end() && tile->second.space == Space::registers &&
          tile->second.layout && !passing.contains(name)) {
        held += registers_of(tile->second);
      }
    }
    most = std::max(most, held);
  }

  const Kernel& kernel_;
  Tiles in_flight_;
};

}  // namespace

std::int64_t registers_of(const Tile& tile) {
  const int bytes = tile.packed ? ir::bytes_of(tile.type) : std::max(4, ir::bytes_of(tile.type));
  std::int64_t elements = 1;
  for (const Digit& digit : tile.layout->offset) elements *= digit.size;
  return (elements * bytes + 3) / 4;
}

std::int64_t live_registers(const Kernel& kernel, const Block& block) {
  Liveness liveness(kernel);
  (void)liveness.before(block, {});
  return liveness.most;
}

bool has_lone_producer(const Kernel& kernel) {
  return std::ranges::none_of(kernel.rings,
                              [](const Ring& ring) { return ring.has_async || ring.has_stores; });
}

int register_limit(const Kernel& kernel) {
  if (!kernel.specialization) return kernel.registers_at_launch();
  return std::max(kernel.registers_at_launch(), trade(kernel, least_for_producer(kernel)).consumer);
}

std::optional<RegisterTrade> register_trade(const Kernel& kernel) {
  if (!kernel.specialization || kernel.registers_at_launch() == kMostRegisters) return {};
  int producer = least_for_producer(kernel);
  // A producer whose threads copy data gets the registers that the consumers can spare. Consumers
  // that read sliding windows need more spare registers, for their address offsets.
  const bool has_windows = std::ranges::any_of(
      kernel.tiles, [&](const auto& tile) { return is_read_in_windows(kernel, tile.first); });
  const std::int64_t needed =
      live_registers(kernel, kernel.body) + (has_windows ? 4 : 2) * std::int64_t{kSpareRegisters};
  while (!has_lone_producer(kernel) &&
         producer < std::min(kMostForProducer, kernel.registers_at_launch()) &&
         trade(kernel, producer + kRegisterGranule).consumer >= needed) {
    producer += kRegisterGranule;
  }
  const RegisterTrade result = trade(kernel, producer);
  if (result.consumer <= kernel.registers_at_launch()) return {};
  return result;
}

}  // namespace tw::tile
