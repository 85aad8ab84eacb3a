// The pass lay_out_shared_tiles: chooses the dimension order and the swizzle of shared tiles that
// are not tensor-core operands.
#include <algorithm>
#include <numeric>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

/// Whether every load from the tile takes one position of `dim`, as one of an LSTM's gates does.
bool is_picked_from(const Kernel& kernel, const std::string& name, int dim) {
  return !any_within(kernel.body, [&](const Op& op) {
    const auto* copy = std::get_if<Copy>(&op);
    return copy != nullptr && copy->from.memory == name && !copy->from.indices[dim].constant();
  });
}

/// The tile's dimensions, the contiguous one first. They are sorted by their stride in the global
/// memory that the tile's Stage reads. In a computed tile, those that no load runs along come last.
std::vector<int> source_order(const Kernel& kernel, const std::string& name) {
  std::vector<int> order(kernel.tiles.at(name).shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_partition(order, [&](int dim) { return !is_picked_from(kernel, name, dim); });
  for_each_op(kernel.body, [&](const Op& op) {
    const auto* stage = std::get_if<Stage>(&op);
    if (stage == nullptr || stage->tile != name) return;
    // A gather comes after the loads of its indices.
    const auto gather = std::ranges::find_if(stage->body, [](const Op& each) {
      return std::holds_alternative<Copy>(each) && !register_reads(each).empty();
    });
    const auto* copy =
        std::get_if<Copy>(gather != stage->body.end() ? &*gather : stage->body.data());
    const Symbols& dims = std::get<Store>(stage->body.back()).domain.dims;
    if (copy == nullptr || copy->domain.dims != dims) return;
    const Index offset = offset_of(kernel, copy->from);
    std::ranges::stable_sort(order, {}, [&](int dim) { return distance_along(offset, dims[dim]); });
  });
  return order;
}

/// Whether each thread stores whole rows of the tile, as it does the results of a butterfly.
bool is_stored_by_rows(const Kernel& kernel, const std::string& name) {
  return any_within(kernel.body, [&](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    if (store == nullptr || store->to.memory != name || store->to.indices.empty()) return false;
    const std::optional<Symbol> last = store->to.indices.back().symbol();
    const auto found = last ? kernel.constraints.find(last->name()) : kernel.constraints.end();
    return found != kernel.constraints.end() &&
           found->second.vector == kernel.tiles.at(name).shape.back();
  });
}

}  // namespace

void lay_out_shared_tiles(Kernel& kernel) {
  for (auto& [name, tile] : kernel.tiles) {
    if (tile.space != Space::shared || tile.layout) continue;
    // A sliding window starts at any row, so its swizzled addresses would cost more than the bank
    // conflicts that they avoid.
    const bool swizzles = !is_read_in_windows(kernel, name) || is_stored_by_rows(kernel, name);
    tile.layout = shared_layout(tile, source_order(kernel, name), swizzles);
  }
}

}  // namespace tw::tile
