// The pass privatise_atomics: a block merges its values in shared memory, where they can only go to
// a few places, and then sends each place's total to global memory.
//
// The L2 cache performs the atomics on one sector one after the other, so a histogram of 256 bins
// would keep only 32 sectors busy. With 4096 values for each block, it now gets a sixteenth as many
// atomics, and a warp's atomics share sectors.
#include <algorithm>
#include <limits>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/atomics.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

/// A larger table would limit the blocks that share a multiprocessor.
constexpr double kLargestTableBytes = 32768;

/// The positions start..start + extent that one block can reach along a dimension.
struct Reach {
  Index start;
  std::int64_t extent = 1;
};

/// `varying` are the symbols that change within a block.
Reach reach_of(const Index& index, const Index& whole, const Symbols& varying) {
  Index start = index.offset();
  for (const ir::Term& term : index.terms()) {
    const Index part = index_of(term);
    const auto moves = [&](const Symbol& symbol) { return ir::uses(part, symbol.name()); };
    if (!ir::is_data_dependent(part) && std::ranges::none_of(varying, moves)) start = start + part;
  }
  const ir::Range rest = ir::range_of(index - start);
  const std::int64_t longest = ir::range_of(whole).max;
  if (rest.min <= -ir::kUnbounded || rest.max - rest.min >= longest) return {0, longest};
  return {start + rest.min, rest.max - rest.min + 1};
}

/// Shared memory has 64-bit atomics only as loops that compare and swap. So a sum of `count` values
/// that must fit 32 bits, such as a count, is kept in 32 bits.
Type type_in_table(const Store& store, double count) {
  const ir::Apply* widening = ir::as(store.value, ir::Op::cast);
  const bool is_widened = widening != nullptr && !ir::is_float(widening->args[0]->type);
  const ir::Range range = ir::range_of(Index::opaque(is_widened ? widening->args[0] : store.value));
  const double largest = std::max(-static_cast<double>(range.min), static_cast<double>(range.max));
  const bool fits = count * largest <= std::numeric_limits<std::int32_t>::max();
  return store.atomic == ir::Op::add && store.value->type == Type::i64 && fits ? Type::i32
                                                                               : store.value->type;
}

class Privatiser {
 public:
  explicit Privatiser(Kernel& kernel) : kernel_(kernel) {}

  void run() {
    walk(kernel_.body, {}, 1);
    const auto is_let = [](const Op& op) { return std::holds_alternative<Let>(op); };
    Block& body = kernel_.body;
    body.insert(std::ranges::find_if_not(body, is_let), before_.begin(), before_.end());
    append(body, after_);
  }

 private:
  void walk(Block& block, Symbols varying, double visits) {
    for (Op& op : block) {
      const auto* let = std::get_if<Let>(&op);
      if (let != nullptr && &block != &kernel_.body) varying.push_back(let->variable);
      if (const auto* count = std::get_if<Count>(&op)) varying.push_back(count->variable);
      if (auto* loop = std::get_if<Loop>(&op)) {
        const auto trips = static_cast<double>(ir::range_of(loop->end - loop->begin).max);
        walk(loop->body, joined(varying, {loop->variable}), visits * trips);
      } else if (auto* store = std::get_if<Store>(&op); store != nullptr && store->atomic) {
        if (!privatise(*store, joined(varying, store->domain.dims), visits)) spread_lanes(*store);
      }
    }
  }

  bool privatise(Store& store, const Symbols& varying, double visits) {
    const sched::Buffer& buffer = kernel_.buffers.at(store.to.memory);
    std::vector<Reach> reaches;
    double places = 1;
    for (std::size_t d = 0; d < buffer.shape.size(); ++d) {
      reaches.push_back(reach_of(store.to.indices[d], buffer.shape[d], varying));
      places *= static_cast<double>(reaches.back().extent);
    }
    const double values = visits * static_cast<double>(elements_of(store.domain.dims));
    const auto used = static_cast<double>(allocate_shared_memory(kernel_).bytes);
    const Type type = type_in_table(store, values);
    const double bytes = places * ir::bytes_of(type);
    if (kernel_.specialization || kernel_.cluster > 1 || places < 1 || places > values ||
        bytes > kLargestTableBytes ||
        2 * (used + bytes) > static_cast<double>(kernel_.target.gpu.shared_bytes_per_block)) {
      return false;
    }
    store.value = ir::make_cast(type, store.value);

    Store total{.to = {buffer.name}, .atomic = store.atomic};
    Symbols& dims = total.domain.dims;
    std::vector<Index> in_table;
    for (std::size_t d = 0; d < reaches.size(); ++d) {
      total.to.indices.push_back(reaches[d].start);
      if (reaches[d].extent == 1) continue;
      dims.push_back(Symbol::axis(kernel_.names.fresh("place"), reaches[d].extent));
      total.to.indices.back() = reaches[d].start + dims.back();
      in_table.push_back(store.to.indices[d] - reaches[d].start);
    }
    Tile shared{type, shape_of(dims), Space::shared};
    shared.layout = shared_layout(shared);
    const Access table{kernel_.add_tile(buffer.name + "_table", shared), indices_of(dims)};
    const std::string totals = kernel_.add_tile(
        buffer.name + "_totals", {.type = type, .shape = shape_of(dims), .packed = true});
    const Expr identity = identity_of(store);
    const Expr held = read_tile(kernel_, totals, dims);
    total.value = ir::make_cast(buffer.type, held);
    // No value has reached a place outside the buffer, so this mask keeps the bounds too.
    const Expr is_used = ir::make_apply(Type::boolean, ir::Op::not_equal, {held, identity});
    total.to.mask = {{0, Index::opaque(ir::make_cast(Type::i32, is_used))}};
    spread_lanes(total);

    append(before_, {Store{{dims}, table, identity}, Sync{Sync::Kind::barrier}});
    store.to.memory = table.memory;
    store.to.indices = std::move(in_table);
    append(after_, {Copy{{dims}, totals, table, identity}, total});
    return true;
  }

  /// An atomic takes one element. So that a warp's atomics fill sectors, a thread gets no vector.
  void spread_lanes(const Store& store) {
    for (const Symbol& dim : store.domain.dims) {
      int& vector = kernel_.constraints[dim.name()].vector;
      if (vector == 0 && ir::stride_along(offset_of(kernel_, store.to), dim) == 1) vector = 1;
    }
  }

  Kernel& kernel_;
  Block before_;
  Block after_;
};

}  // namespace

void privatise_atomics(Kernel& kernel) { Privatiser(kernel).run(); }

}  // namespace tw::tile
