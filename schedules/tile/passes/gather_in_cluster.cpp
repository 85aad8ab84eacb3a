// The pass gather_in_cluster: lets a tile that is spread over a cluster go through shared memory.
//
// Each block has its own copy of a shared tile, and a spread Store fills only that block's share.
// If a block then reads more than its share, the Store becomes an all-gather:
//
//   store h[j] = v(j)   =>   store h_share[j] = v(j);  cluster_barrier
//                            copy h_all[j] = h_share[j] of block j / 32;  store h[j] = h_all(j)
//
// Successive all-gathers alternate between two slots of h_share. A block overwrites a slot only
// after the next all-gather's barrier, at which its peers have finished reading that slot.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/default_layout.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

/// The Store of `op`, if it writes a shared tile and each block has only a share of its values.
const Store* spread_store(const Kernel& kernel, const Op& op) {
  const auto* store = std::get_if<Store>(&op);
  const bool is_spread = store != nullptr && kernel.tiles.contains(store->to.memory) &&
                         store->domain.layout->block.dim != kReplicated;
  return is_spread ? store : nullptr;
}

/// The digit of a position in the shared tile that is the rank of the block which accesses it.
std::optional<Digit> rank_digit(const Domain& domain, const Access& access) {
  const Digit& block = domain.layout->block;
  for (int d = 0; block.dim != kReplicated && d < std::ssize(access.indices); ++d) {
    const auto shift = (access.indices[d] - domain.dims[block.dim]).constant();
    if (shift && *shift % (std::int64_t{block.size} * block.stride) == 0) {
      return Digit{block.size, d, block.stride};
    }
  }
  return std::nullopt;
}

/// Whether every block reads only those elements of `tile` that it has stored itself.
bool stays_in_its_block(const Kernel& kernel, const std::string& tile) {
  std::vector<std::optional<Digit>> digits;
  for_each_op(kernel.body, [&](const Op& op) {
    const Store* store = spread_store(kernel, op);
    const auto* copy = std::get_if<Copy>(&op);
    if (store != nullptr && store->to.memory == tile) {
      digits.push_back(rank_digit(store->domain, store->to));
    } else if (blocks_in(op).empty() && effects_of(op).reads.contains(tile)) {
      digits.push_back(copy != nullptr ? rank_digit(copy->domain, copy->from) : std::nullopt);
    }
  });
  return digits.front() && std::ranges::count(digits, digits.front()) == std::ssize(digits);
}

Block all_gather(Kernel& kernel, const Store& store, const Symbol& slot) {
  const Symbols& dims = store.domain.dims;
  const std::string& name = store.to.memory;
  if (!register_reads(Store{.to = store.to, .value = ir::make_index_value(0)}).empty()) {
    throw ScheduleError(fmt::format("{}.cluster: {} is spread over the blocks of a cluster, but is "
                                    "stored at positions from data.\nRemove the cluster.",
                                    kernel.name, name),
                        kernel.where);
  }
  const Type type = type_of(kernel, name);
  Tile share{.type = type, .shape = shape_of(dims), .space = Space::shared, .slots = 2};
  share.layout = shared_layout(share);
  const Access own{kernel.add_tile(name + "_share", share), indices_of(dims)};
  const Domain whole{dims,
                     default_layout(kernel, {.dims = dims,
                                             .kept = dims.size(),
                                             .constraints = std::vector<Constraint>(dims.size()),
                                             .threads = kernel.team})};
  const std::string all = kernel.add_tile(
      name + "_all", {.type = type, .shape = share.shape, .layout = whole.layout, .packed = true});
  const Digit& block = store.domain.layout->block;
  const Index rank = Index(dims[block.dim]) / block.stride % block.size;
  return {UseSlot{own.memory, slot},
          Store{store.domain, own, store.value},
          Sync{Sync::Kind::cluster_barrier},
          Copy{whole, all, own, ir::make_constant(type, 0), Engine::threads, rank},
          Store{whole, store.to, read_tile(kernel, all, dims)},
          Count{slot, 1 - Index(slot)}};
}

/// Removes and returns the Stores to global memory that end `block`. A cluster barrier may wait for
/// such stores, so they are better issued after it.
Block take_global_stores(const Kernel& kernel, Block& block) {
  const auto is_global = [&](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    return store != nullptr && kernel.buffers.contains(store->to.memory);
  };
  const auto first = std::ranges::find_if_not(std::views::reverse(block), is_global).base();
  Block stores(first, block.end());
  block.erase(first, block.end());
  return stores;
}

}  // namespace

void gather_in_cluster(Kernel& kernel) {
  std::set<std::string> gathered;
  for_each_op(kernel.body, [&](const Op& op) {
    const Store* store = spread_store(kernel, op);
    if (store != nullptr && !stays_in_its_block(kernel, store->to.memory)) {
      gathered.insert(store->to.memory);
    }
  });
  if (gathered.empty()) return;
  Block slots;
  for_each_block(kernel.body, [&](Block& block) {
    Block expanded;
    for (Op& op : block) {
      const Store* store = spread_store(kernel, op);
      if (store == nullptr || !gathered.contains(store->to.memory)) {
        expanded.push_back(std::move(op));
        continue;
      }
      const Symbol slot = Symbol::size(kernel.names.fresh("share_slot"), {0, 1});
      slots.emplace_back(Count{slot, 0});
      const Block later = take_global_stores(kernel, expanded);
      append(expanded, joined(all_gather(kernel, *store, slot), later));
    }
    block = std::move(expanded);
  });
  kernel.body = joined(slots, kernel.body);
  // A block must not exit while another may still read its share.
  kernel.body.emplace_back(Sync{Sync::Kind::cluster_meeting});
}

}  // namespace tw::tile
