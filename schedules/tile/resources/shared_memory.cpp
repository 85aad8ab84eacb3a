#include "schedules/tile/resources/shared_memory.h"

#include <algorithm>
#include <numeric>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

/// A swizzle pattern repeats every 8 rows, and TMA needs 128-byte alignment.
int alignment_of(const Tile& tile) { return std::max(128, 8 * tile.layout->swizzle_bytes); }

std::int64_t aligned_for(const Tile& tile, std::int64_t offset) {
  return (offset + alignment_of(tile) - 1) / alignment_of(tile) * alignment_of(tile);
}

/// The positions in the kernel's body of the first and the last operation that touch a tile.
using Lifetimes = std::map<std::string, std::pair<std::size_t, std::size_t>>;

/// The tiles that may take each other's memory: those that threads store and load outside all
/// loops, as the passes of an FFT do. Reuse costs barriers, so small tiles keep their own memory. A
/// loop may read the results of a butterfly too.
Lifetimes passing_tiles(const Kernel& kernel) {
  constexpr std::int64_t kLittleMemory = 16384;
  if (kernel.cluster > 1 || kernel.specialization) return {};
  Lifetimes lifetimes;
  Effects others;
  for (std::size_t n = 0; n < kernel.body.size(); ++n) {
    const auto* copy = std::get_if<Copy>(&kernel.body[n]);
    const auto* store = std::get_if<Store>(&kernel.body[n]);
    if (copy != nullptr && copy->engine == Engine::threads) {
      if (lifetimes.contains(copy->from.memory)) lifetimes[copy->from.memory].second = n;
    } else if (store != nullptr && kernel.tiles.contains(store->to.memory)) {
      lifetimes.try_emplace(store->to.memory, n, n).first->second.second = n;
    } else if (copy != nullptr || std::holds_alternative<Multiply>(kernel.body[n]) ||
               !blocks_in(kernel.body[n]).empty()) {
      Effects effects = effects_of(kernel.body[n]);
      for (auto& [name, lifetime] : lifetimes) {
        if (kernel.tiles.at(name).holds_butterfly && effects.reads.erase(name) != 0)
          lifetime.second = n;
      }
      others.reads.merge(effects.reads);
      others.writes.merge(effects.writes);
    }
  }
  std::erase_if(lifetimes, [&](const auto& entry) { return others.touches(entry.first); });
  std::int64_t bytes = 0;
  for (const auto& entry : lifetimes) bytes += slot_bytes(kernel.tiles.at(entry.first));
  return bytes > kLittleMemory && lifetimes.size() > 1 ? lifetimes : Lifetimes{};
}

/// Gives each passing tile the lowest address that no other holds during its lifetime.
void place_passing_tiles(const Kernel& kernel, SharedMemory& memory) {
  const Lifetimes lifetimes = passing_tiles(kernel);
  std::map<std::size_t, std::string> by_birth;
  for (const auto& [name, lifetime] : lifetimes) by_birth.emplace(lifetime.first, name);
  std::map<std::int64_t, std::string> live;
  for (const auto& [birth, name] : by_birth) {
    std::erase_if(live,
                  [&, now = birth](auto& held) { return lifetimes.at(held.second).second < now; });
    const Tile& tile = kernel.tiles.at(name);
    std::int64_t start = 0;
    for (const auto& [offset, other] : live) {
      if (start + slot_bytes(tile) <= offset) break;
      start = aligned_for(tile, offset + slot_bytes(kernel.tiles.at(other)));
    }
    live.emplace(memory.tiles[name] = start, name);
    memory.bytes = std::max(memory.bytes, start + slot_bytes(tile));
  }
}

}  // namespace

Layout shared_layout(const Tile& tile, std::vector<int> order, bool may_swizzle) {
  if (order.empty()) {
    order.resize(tile.shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  Layout layout;
  for (const int dim : order) layout.offset.push_back({tile.shape[dim], dim, 1});
  if (!may_swizzle || order.size() < 2) return layout;

  const Digit row = layout.offset.front();
  const int bytes = ir::bytes_of(tile.type);
  const int panel_bytes = std::gcd(row.size * bytes, 128);
  if (panel_bytes < 32 || count(layout.offset) / row.size % 8 != 0) return layout;
  const int panel = panel_bytes / bytes;
  layout.offset.front().size = panel;
  layout.offset.push_back({row.size / panel, row.dim, panel});
  layout.swizzle_bytes = panel_bytes;
  return layout;
}

int slot_bytes(const Tile& tile) {
  return static_cast<int>(
      aligned_for(tile, std::int64_t{count(tile.layout->offset)} * ir::bytes_of(tile.type)));
}

bool is_in_ring(const Kernel& kernel, const std::string& tile) {
  return std::ranges::any_of(
      kernel.rings, [&](const Ring& ring) { return std::ranges::count(ring.tiles, tile); });
}

bool is_read_in_windows(const Kernel& kernel, const std::string& name) {
  return any_within(kernel.body, [&](const Op& op) {
    const auto* copy = std::get_if<Copy>(&op);
    return copy != nullptr && copy->from.memory == name &&
           !std::ranges::all_of(copy->from.indices,
                                [](auto& index) { return index.symbol().has_value(); });
  });
}

SharedMemory allocate_shared_memory(const Kernel& kernel) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    const auto tile = kernel.tiles.find(name);
    if (tile != kernel.tiles.end() && tile->second.space == Space::shared &&
        std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  };
  // Allocate in program order rather than by name, so that kernels which differ only in their names
  // get the same addresses and can share their code.
  for_each_op(kernel.body, [&](const Op& op) {
    if (const auto* copy = std::get_if<Copy>(&op)) add(copy->to);
  });
  for (const auto& entry : kernel.tiles) add(entry.first);
  // Placing the most strictly aligned tiles first leaves no gaps.
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) {
    return alignment_of(kernel.tiles.at(name));
  });
  SharedMemory memory;
  place_passing_tiles(kernel, memory);
  for (const std::string& name : names) {
    const Tile& tile = kernel.tiles.at(name);
    if (tile.inside || memory.tiles.contains(name)) continue;
    memory.tiles[name] = memory.bytes = aligned_for(tile, memory.bytes);
    memory.bytes += std::int64_t{slot_bytes(tile)} * tile.slots *
                    (is_in_ring(kernel, name) ? 1 : kernel.teams());
  }
  for (const std::string& name : names) {
    const auto& inside = kernel.tiles.at(name).inside;
    if (inside) memory.tiles[name] = memory.tiles.at(inside->first) + inside->second;
  }
  for (const Ring& ring : kernel.rings) {
    memory.rings.push_back(memory.bytes);
    memory.bytes += std::int64_t{2} * ring.slots * kBarrierBytes;
  }
  return memory;
}

}  // namespace tw::tile
