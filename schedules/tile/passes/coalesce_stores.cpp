// The pass coalesce_stores: sends a result through shared memory where its layout would scatter the
// stores.
//
// A kernel computes in the layout that suits its largest read. If a pool reads channels-last data,
// a warp's lanes hold different channels of one pixel, and a channels-first result would get 4
// bytes in each of 32 sectors. After the exchange, the lanes hold adjacent pixels.
#include <algorithm>
#include <limits>
#include <numeric>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/default_layout.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/footprint.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// A measure of the work that a Store gives the caches, in which a line counts as two sectors.
int scatter_of(const Kernel& kernel, const Access& to, const Domain& domain) {
  const Footprint footprint =
      footprint_of(kernel, interior_of(kernel, to, domain.dims).access, domain);
  return footprint.sectors + 2 * footprint.lines;
}

/// The dimensions from the finest to the coarsest: those of a thread's vectors, then of its lanes.
std::vector<int> finest_first(const Domain& domain) {
  std::vector<int> order;
  const auto add = [&](int dim) {
    if (dim != kReplicated && std::ranges::count(order, dim) == 0) order.push_back(dim);
  };
  for (const Digit& digit : domain.layout->offset) {
    if (digit.stride == 1) add(digit.dim);
  }
  for (const Digit& digit : domain.layout->thread) add(digit.dim);
  for (int dim = 0; dim < std::ssize(domain.dims); ++dim) add(dim);
  return order;
}

/// Layouts of `buffer` in the order of either side, with a swizzle or with padding.
std::vector<Layout> buffer_layouts(const Tile& buffer, const Domain& writer, const Domain& reader) {
  const int bytes = ir::bytes_of(buffer.type);
  std::vector<Layout> layouts;
  for (const std::vector<int>& order : {finest_first(reader), finest_first(writer)}) {
    layouts.push_back(shared_layout(buffer, order, true));
    for (std::size_t digit = 0; digit + 1 < std::min<std::size_t>(order.size(), 3); ++digit) {
      for (const int padding : {kWidestAccess / bytes, std::max(4 / bytes, 1)}) {
        layouts.push_back(shared_layout(buffer, order, false));
        layouts.back().offset[digit].size += padding;
      }
    }
  }
  return layouts;
}

/// Gives the shared tile of `access` the layout with the fewest bank conflicts on both sides.
void lay_out_buffer(Kernel& kernel, const Access& access, const Domain& writer,
                    const Domain& reader) {
  Tile& buffer = kernel.tiles.at(access.memory);
  Layout best;
  int fewest = std::numeric_limits<int>::max();
  for (const Layout& layout : buffer_layouts(buffer, writer, reader)) {
    buffer.layout = layout;
    const int wavefronts = footprint_of(kernel, access, writer).wavefronts +
                           footprint_of(kernel, access, reader).wavefronts;
    if (wavefronts >= fewest) continue;
    best = layout;
    fewest = wavefronts;
  }
  buffer.layout = best;
}

bool may_exchange(const Kernel& kernel, const Store& store) {
  const auto is_from_data = [](const ir::Less& test) {
    return ir::is_data_dependent(test.right - test.left);
  };
  const std::int64_t elements = elements_of(store.domain.dims);
  const std::int64_t bytes = elements * ir::bytes_of(type_of(kernel, store.to.memory));
  // Half of a block's shared memory leaves room for the buffer's padding.
  return is_global_without_multiply(kernel, store.to) && !kernel.specialization &&
         store.domain.layout->block.dim == kReplicated && elements >= kernel.team &&
         std::ranges::none_of(store.to.indices, ir::is_data_dependent) &&
         std::ranges::none_of(store.to.mask, is_from_data) &&
         allocate_shared_memory(kernel).bytes + bytes <=
             kernel.target.gpu.shared_bytes_per_block / 2;
}

/// Appends the exchange to `before`, and makes `store` write the exchanged values.
void coalesce(Kernel& kernel, Store& store, Block& before) {
  const Symbols dims = store.domain.dims;
  Domain reader{dims, default_layout(kernel, {.dims = dims,
                                              .kept = dims.size(),
                                              .constraints = std::vector<Constraint>(dims.size()),
                                              .traffic = {{store.to, dims}},
                                              .threads = kernel.team})};
  if (scatter_of(kernel, store.to, store.domain) < 2 * scatter_of(kernel, store.to, reader)) return;

  const Type type = type_of(kernel, store.to.memory);
  const Access buffer{
      kernel.add_tile(store.to.memory + "_exchange", {type, shape_of(dims), Space::shared}),
      indices_of(dims)};
  lay_out_buffer(kernel, buffer, store.domain, reader);
  reader.layout = with_neighbours_first(*reader.layout, held_vector(kernel, buffer, reader).dim);
  const std::string moved = kernel.add_tile(
      store.to.memory + "_moved",
      {.type = type, .shape = shape_of(dims), .layout = reader.layout, .packed = true});
  before.emplace_back(Store{store.domain, buffer, store.value});
  before.emplace_back(Copy{reader, moved, buffer, ir::make_constant(type, 0)});
  store.domain = reader;
  store.value = read_tile(kernel, moved, dims);
}

}  // namespace

void coalesce_stores(Kernel& kernel) {
  Block body;
  for (Op op : kernel.body) {
    auto* store = std::get_if<Store>(&op);
    if (store != nullptr && may_exchange(kernel, *store)) coalesce(kernel, *store, body);
    body.push_back(std::move(op));
  }
  kernel.body = std::move(body);
}

}  // namespace tw::tile
