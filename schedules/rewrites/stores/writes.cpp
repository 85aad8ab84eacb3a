#include "schedules/rewrites/stores/writes.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/editing.h"

namespace tw::sched {
namespace {

std::vector<ir::Index> own_position(const ir::Definition& func) {
  return {func.axes.begin(), func.axes.end()};
}

void add_part(ir::Program& program, const std::string& scatter, ir::Definition part) {
  if (ir::is_taken(program, part.name)) {
    throw AlgorithmError(fmt::format("the scatter {} makes a Func {}, but that name is taken. "
                                     "Rename one of them.",
                                     scatter, part.name),
                         part.where);
  }
  program.definitions.insert(std::ranges::find(program.definitions, scatter, &ir::Definition::name),
                             std::move(part));
}

/// Orders the scatter's axes as the dimensions that they move along lie in memory.
std::vector<int> order_of_writes(const ir::Definition& func) {
  const ir::Scatter& scatter = *func.scatter;
  std::vector<int> order = ir::row_major(scatter.axes.size());
  std::ranges::stable_sort(order, {}, [&](int axis) {
    const auto outermost = std::ranges::find_if(func.storage_order, [&](int d) {
      return ir::uses(scatter.positions[d], scatter.axes[axis].name());
    });
    return outermost == func.storage_order.end() ? -1 : outermost - func.storage_order.begin();
  });
  return order;
}

ir::Index count_of(const std::vector<ir::Symbol>& axes) {
  ir::Index count = 1;
  for (const ir::Symbol& axis : axes) count = count * axis.extent();
  return count;
}

bool is_permutation(const ir::Definition& func) {
  const ir::Scatter& scatter = *func.scatter;
  return scatter.is_distinct && !scatter.condition && !scatter.combiner &&
         count_of(scatter.axes) == count_of(func.axes);
}

}  // namespace

ir::Definition& func_named(ir::Program& program, const std::string& name) {
  return *std::ranges::find(program.definitions, name, &ir::Definition::name);
}

void split_off_writes(ir::Program& program, const std::string& scatter, StorePlan& plan) {
  ir::Definition& func = func_named(program, scatter);
  ir::Definition writes{.name = writes_of(scatter),
                        .axes = func.scatter->axes,
                        .values = {func.scatter->value},
                        .storage_order = order_of_writes(func),
                        .where = func.where};
  for (const ir::Index& index : func.scatter->positions) {
    writes.values.push_back(ir::make_index_value(index));
  }
  const ir::Expr& condition = func.scatter->condition;
  writes.values.push_back(condition ? condition : ir::make_integer(Type::boolean, 1));

  std::vector<ir::Expr> reads;
  reads.reserve(writes.values.size());
  for (int n = 0; n < std::ssize(writes.values); ++n) {
    reads.push_back(ir::read_of(writes, own_position(writes), n));
  }
  func.scatter = scatter_from(func, reads);
  plan.writes_into[writes.name] = scatter;
  plan.staying_at_root.insert({scatter, writes.name});
  add_part(program, scatter, std::move(writes));
}

void split_off_initial(ir::Program& program, const std::string& scatter, StorePlan& plan) {
  ir::Definition& func = func_named(program, scatter);
  if (is_permutation(func)) {
    func.values = {ir::make_constant(func.values.front()->type, 0)};
    return;
  }
  const ir::Definition initial{
      .name = scatter + "_initial", .axes = func.axes, .values = func.values, .where = func.where};
  func.values = {ir::read_of(initial, own_position(func))};
  add_part(program, writes_of(scatter), initial);
  store_inside(program, initial.name, scatter, plan);
}

void store_inside(ir::Program& program, const std::string& tensor, const std::string& whole,
                  StorePlan& plan) {
  const ir::InputTensor* input = ir::find_input(program, whole);
  ir::Definition& func = func_named(program, tensor);
  func.storage_order =
      input != nullptr ? input->storage_order : func_named(program, whole).storage_order;
  plan.shards[tensor] = {whole, own_position(func)};
  plan.staying_at_root.insert(tensor);
  for (const auto& [inner, shard] : plan.shards) {
    if (shard.whole == tensor) store_inside(program, inner, tensor, plan);
  }
}

std::string source_of(const ir::Program& program, const ir::Definition& func) {
  const auto* read = ir::as<ir::Read>(func.values.front());
  if (read == nullptr || func.values.size() > 1 || func.reduction || !func.carries.empty() ||
      read->indices != own_position(func) ||
      ir::shape_of(program, read->tensor) != ir::shape_of(program, func.name)) {
    return "";
  }
  const ir::Definition* source = ir::find_definition(program, read->tensor);
  if (source == nullptr || source->scatter) return read->tensor;
  const std::string further = source_of(program, *source);
  return further.empty() ? read->tensor : further;
}

ir::Expr computed_before(ir::Program& program, const std::string& reader, const std::string& name,
                         const ir::Expr& value) {
  const auto place = std::ranges::find(program.definitions, reader, &ir::Definition::name);
  const std::vector<ir::Symbol> used = ir::symbols_of(value);
  ir::Definition func{
      .name = ir::unused_name(program, name), .values = {value}, .where = place->where};
  for (const int d : place->storage_order) {
    const ir::Symbol& axis = place->axes[d];
    if (std::ranges::count(used, axis.name(), &ir::Symbol::name) != 0) func.axes.push_back(axis);
  }
  func.storage_order = ir::row_major(func.axes.size());
  return ir::read_of(*program.definitions.insert(place, func), own_position(func));
}

}  // namespace tw::sched
