#include "schedules/tile/lower/stores.h"

#include "schedules/analysis/stores.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

Access checked_destination(const sched::Scheduled& scheduled, const Nest& nest,
                           const std::vector<Expr>& values, Builder& builder) {
  const Symbols& dims = nest.iteration.dims;
  const auto loaded = [&](const Index& index) {
    return Index::opaque(builder.load(ir::make_index_value(index), dims, {}));
  };
  const sched::Destination to =
      sched::destination_of(scheduled, *nest.definition, nest.position, values);
  Access access{to.tensor, {}, joined(joined(nest.wanted, to.condition), to.inside)};
  for (const Index& index : to.indices) access.indices.push_back(loaded(index));
  for (const auto& [condition, reason, where] : to.guards) {
    access.mask.push_back({loaded(condition.left), loaded(condition.right)});
    if (!reason.empty()) builder.check({access.mask.back()}, dims, {}, located(where, reason));
  }
  builder.check(to.inside, dims, nest.wanted, located(nest.definition->where, to.outside),
                to.condition);
  return access;
}

}  // namespace

std::vector<Store> stores_of(const sched::Scheduled& scheduled, const Nest& nest,
                             const std::vector<Expr>& values, Builder& builder) {
  Store store{.domain = {nest.iteration.dims},
              .to = checked_destination(scheduled, nest, values, builder),
              .value = values.front()};
  if (const ir::Definition* func = sched::scatter_of(scheduled, nest.name())) {
    const ir::Scatter& scatter = *func->scatter;
    if (!scatter.is_distinct) {
      store.atomic = sched::atomic_op_of(scatter);
    } else if (scatter.combiner) {
      const Type type = func->values.front()->type;
      const ir::Read old{func->name, 0, store.to.indices, ir::make_constant(type, 0)};
      store.value = sched::merged_into(
          scatter, builder.load(ir::make_read(type, old), store.domain.dims, {}), store.value);
    }
    return {store};
  }
  std::vector stores = {store};
  for (int component = 1; component < std::ssize(values); ++component) {
    store.to.memory = sched::buffer_name(nest.name(), component);
    store.value = values[component];
    stores.push_back(store);
  }
  return stores;
}

}  // namespace tw::tile
