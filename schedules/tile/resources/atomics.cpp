#include "schedules/tile/resources/atomics.h"

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

Expr identity_of(const Store& store) {
  using Kind = ir::Combiner::Kind;
  const Type type = store.value->type;
  if (store.atomic == ir::Op::min) return ir::make_combiner(Kind::min, type).identity.front();
  if (store.atomic == ir::Op::max) return ir::make_combiner(Kind::max, type).identity.front();
  return ir::make_integer(type, store.atomic == ir::Op::bit_and ? -1 : 0);
}

bool lanes_may_collide(const Kernel& kernel, const Store& store) {
  const Digits& lanes = store.domain.layout->thread;
  if (lanes.empty() || lanes.front().dim == kReplicated) return false;
  const std::optional<Index> stride =
      ir::stride_along(offset_of(kernel, store.to), store.domain.dims[lanes.front().dim]);
  return !stride || *stride == 0;
}

}  // namespace tw::tile
