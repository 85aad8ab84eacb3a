// The pass regroup_stores: sends the stores of tensor-core fragments through shared memory, so that
// they coalesce. resources/fragments.h explains the method.
#include "schedules/analysis/prepared.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/fragments.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/tensor_map.h"

namespace tw::tile {
namespace {

bool suits_tma(const Kernel& kernel, const Store& store, const Pieces& pieces) {
  const Symbols& dims = store.domain.dims;
  for (int dim = 0; dim < std::ssize(dims); ++dim) {
    if (coverage(*store.domain.layout, dim) != extent_of(dims[dim])) return false;
  }
  return kernel.target.gpu.has_tensor_copy &&
         plan_tensor_store(kernel, store.to, dims, pieces.shared);
}

/// Gives `store` a shared tile to go through, if one fits. A piece's runs are a whole cache line,
/// or half of one if shared memory is short.
void regroup(Kernel& kernel, Store& store, int longest_bytes = sched::kLineBytes) {
  const Type type = type_of(kernel, store.to.memory);
  const std::optional<Pieces> pieces = pieces_of(kernel, store, longest_bytes / ir::bytes_of(type));
  if (!pieces) return;
  const bool by_tma = suits_tma(kernel, store, *pieces);
  const int warps = kernel.team / kWarpSize;
  const int run_bytes = pieces->run * ir::bytes_of(type);
  const std::int64_t room =
      kernel.target.gpu.shared_bytes_per_block - allocate_shared_memory(kernel).bytes;
  const auto fits = [&](int buffers) {
    return std::int64_t{buffers} * warps * kernel.teams() * kSlab * run_bytes <= room;
  };
  // With two buffers, TMA reads one piece while the warp computes the next.
  const int buffers = by_tma && pieces->count % 2 == 0 && fits(2) ? 2 : 1;
  // Halving the runs of 32-bit elements would leave little of the gain.
  if (run_bytes == sched::kLineBytes && !fits(by_tma && ir::bytes_of(type) == 2 ? 2 : 1))
    return regroup(kernel, store, run_bytes / 2);
  if (!fits(buffers)) return;
  Tile tile{type, {warps, buffers, kSlab, pieces->run}, Space::shared};
  tile.layout = shared_layout(tile, {}, true);
  store.through = kernel.add_tile(store.to.memory + "_pieces", tile);
  store.engine = by_tma ? Engine::tensor : Engine::threads;
}

}  // namespace

void regroup_stores(Kernel& kernel) {
  for_each_op(kernel.body, [&](Op& op) {
    if (auto* store = std::get_if<Store>(&op)) regroup(kernel, *store);
  });
}

}  // namespace tw::tile
