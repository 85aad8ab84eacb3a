#include "schedules/rewrites/scatters/sketch.h"

#include <algorithm>
#include <utility>

#include "dsl/front/normalise.h"
#include "dsl/front/reductions.h"
#include "dsl/ir/number.h"
#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"

namespace tw::sched::scatters {
namespace {

const ir::Symbol& symbol_of(const Expr& axis) { return *axis.value().declaration->symbol; }

std::vector<ir::Symbol> symbols_of(const std::vector<Expr>& axes) {
  std::vector<ir::Symbol> symbols;
  symbols.reserve(axes.size());
  for (const Expr& axis : axes) symbols.push_back(symbol_of(axis));
  return symbols;
}

/// The padding remains only if the tensor may be empty, so that no index can be proved in range.
Expr harmless_read(const Tensor& tensor, std::vector<Expr> indices, std::size_t from_data) {
  indices[from_data] = clamped(indices[from_data], tensor.shape()[from_data]);
  return pad(tensor)(indices);
}

/// Pads the reads of `value` that are in range by construction. They then stay unchecked when
/// `value` is inlined at an index from data.
ir::Expr with_unchecked_reads(const ir::Expr& value) {
  return ir::rewrite(value, [](const ir::Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill || std::ranges::any_of(read->indices, ir::is_data_dependent))
      return node;
    ir::Read padded = *read;
    padded.fill = ir::make_integer(node->type, 0);
    return ir::make_read(node->type, std::move(padded), node->where);
  });
}

/// Where the places come among the lanes.
std::size_t first_place(const Domain& domain) {
  return std::ranges::find_if(domain.lane_of, [](const auto& lane) { return !lane; }) -
         domain.lane_of.begin();
}

}  // namespace

void replace_func(ir::Program& program, const std::vector<ir::Definition>& helpers,
                  ir::Definition func) {
  const auto at = std::ranges::find(program.definitions, func.name, &ir::Definition::name);
  *at = std::move(func);
  program.definitions.insert(at, helpers.begin(), helpers.end());
}

Expr from_ir(ir::Expr node) { return Expr(front::Value{.node = std::move(node)}); }

Expr clamped(const Expr& index, const Expr& extent) {
  return maximum(minimum(as_index(index), extent - 1), 0);
}

Expr as_index(const Expr& value) {
  return front::derive(ir::make_index_value(front::to_index(value, {})), {value}, {});
}

Type counter_for(const ir::Index& most) {
  return ir::range_of(most).max <= ir::highest_integer(i32) ? i32 : i64;
}

Sketch::Sketch(ir::Program& program, const std::string& func, Lanes lanes)
    : program_(program),
      func_(*ir::find_definition(program, func)),
      domain_(domain_of(func_, lanes)),
      item_(axis("item", domain_.items)),
      place_(axis("place", domain_.places)) {}

Expr Sketch::size_of(const ir::Index& size) const {
  front::Value value{.node = ir::make_index_value(size)};
  for (const ir::Symbol& dim : ir::symbols_of(size)) {
    const auto declared = front::declare(front::Declaration::Kind::dim, dim.name(), func_.where);
    declared->symbol = dim;
    declared->typical = program_.typical_sizes.at(dim.name());
    value.uses[dim.name()] = declared;
  }
  return Expr(std::move(value));
}

Axis Sketch::axis_like(const ir::Symbol& symbol) const {
  return {symbol.name(), size_of(symbol.extent())};
}

std::int64_t Sketch::typical(const ir::Index& size) const {
  return ir::evaluate(size, program_.typical_sizes);
}

bool Sketch::goes_by_place() const {
  return domain_.lanes_are_whole && typical(domain_.places) <= typical(domain_.items);
}

std::string Sketch::name_for(const std::string& role) const {
  return ir::unused_name(program_, func_.name + "_" + role);
}

Func Sketch::helper(const std::string& role) const { return Func(name_for(role), {}, func_.where); }

Axis Sketch::axis(const std::string& name, const ir::Index& extent) const {
  std::string unused = ir::unused_name(program_, name);
  while (std::ranges::count(scatter().axes, unused, &ir::Symbol::name) != 0)
    unused = ir::unused_name(program_, unused + "_");
  return {unused, size_of(extent)};
}

std::vector<Expr> Sketch::in_batch(const Expr& index) const {
  std::vector<Expr> indices;
  indices.reserve(domain_.batch.size() + 1);
  for (const ir::Symbol& lane : domain_.batch) indices.push_back(axis_like(lane));
  indices.push_back(index);
  return indices;
}

std::vector<Expr> Sketch::in_lanes(const Expr& index) const {
  std::vector<Expr> indices;
  for (const auto& lane : domain_.lane_of) {
    if (lane) indices.push_back(axis_like(*lane));
  }
  indices.insert(indices.begin() + static_cast<std::ptrdiff_t>(first_place(domain_)), index);
  return indices;
}

Expr Sketch::batch_read(const Tensor& tensor, const Expr& index) const {
  return harmless_read(tensor, in_batch(index), domain_.batch.size());
}

Expr Sketch::lane_read(const Tensor& tensor, const Expr& index) const {
  return harmless_read(tensor, in_lanes(index), first_place(domain_));
}

Tensor Sketch::adopt(const std::string& role, const std::vector<Expr>& axes,
                     const ir::Expr& value) {
  const ir::Definition& added =
      adopted_.emplace_back(ir::Definition{.name = name_for(role),
                                           .axes = symbols_of(axes),
                                           .values = {value},
                                           .storage_order = ir::row_major(axes.size()),
                                           .where = func_.where});
  std::vector<Expr> shape;
  shape.reserve(axes.size());
  for (const ir::Symbol& axis : added.axes) shape.push_back(size_of(axis.extent()));
  Input handle(added.name, value->type, shape, {}, func_.where);
  handles_.push_back(handle.declaration());
  return handle;
}

ir::Expr Sketch::at_item(const ir::Expr& value) const {
  const std::vector<ir::Symbol>& axes = domain_.item_axes;
  const std::vector<ir::Index> digits = ir::unflattened(symbol_of(item_), ir::extents_of(axes));
  ir::Substitution with;
  for (std::size_t n = 0; n < axes.size(); ++n) with[axes[n].name()] = digits[n];
  return ir::substitute(value, with);
}

Tensor Sketch::keys(Checking checking) {
  const std::vector<ir::Index> positions = domain_.of_places(scatter().positions);
  const std::vector<ir::Index> shape = domain_.of_places(ir::extents_of(func_.axes));
  const Type type = counter_for(domain_.places);
  const Expr nowhere = cast(type, size_of(domain_.places));
  ir::Conditions inside = ir::unproved_bounds(positions, shape);
  Expr key = from_ir(ir::make_masked(
      inside, ir::make_cast(type, ir::make_index_value(ir::flattened(positions, shape))),
      nowhere.value().node));
  const Expr is_wanted = scatter().condition ? from_ir(scatter().condition) : Expr(true);
  const Expr is_bad = is_wanted & (key == nowhere);
  if (scatter().condition) key = select(is_wanted, key, nowhere);
  if (checking == Checking::keys && std::ranges::any_of(positions, ir::is_data_dependent)) {
    // Only a gather can fail a call, so a bad position reads past the end of a single zero.
    const Tensor zero = adopt("positions", {axis("only", 1)}, ir::make_integer(type, 0));
    key = key + zero(cast(i32, is_bad));
  }
  return adopt("keys", in_batch(item_), at_item(key.value().node));
}

Tensor Sketch::values() {
  return adopt("values", in_lanes(item_), with_unchecked_reads(at_item(scatter().value)));
}

Expr Sketch::merged(const Axes& axes, const Expr& counts, const Expr& term) const {
  return merged(axes, counts, term, *scatter().combiner);
}

Expr Sketch::merged(const Axes& axes, const Expr& counts, const Expr& term,
                    const ir::Combiner& combiner) const {
  const Expr masked =
      front::number_of(counts) == 1 ? term : select(counts, term, from_ir(combiner.identity[0]));
  return front::hoist({.word = std::string(ir::name_of(combiner.kind)),
                       .axes = axes,
                       .values = {masked},
                       .combiner = combiner,
                       .where = func_.where})[0];
}

Expr Sketch::merged(const Expr& a, const Expr& b) const {
  const auto both = ir::combine(*scatter().combiner, {a.value().node}, {b.value().node});
  return front::derive(both.front(), {a, b}, func_.where);
}

void Sketch::finish_by_place(const Expr& is_hit, const Expr& value) {
  const std::vector<ir::Index> own(func_.axes.begin(), func_.axes.end());
  ir::Substitution at = {
      {place_.name(),
       ir::flattened(domain_.of_places(own), domain_.of_places(ir::extents_of(func_.axes)))}};
  for (std::size_t d = 0; d < own.size(); ++d) {
    if (domain_.lane_of[d]) at[domain_.lane_of[d]->name()] = own[d];
  }
  const Expr initial = from_ir(func_.values.front());
  Expr result = from_ir(ir::substitute(value.value().node, at));
  if (scatter().combiner) result = merged(cast(result.type(), initial), result);
  if (result.type() != initial.type()) result = narrow(initial.type(), result);
  if (front::number_of(is_hit) != 1)
    result = select(from_ir(ir::substitute(is_hit.value().node, at)), result, initial);
  ir::Definition plain = func_;
  plain.scatter.reset();
  plain.values = {result.value().node};
  install(std::move(plain), {is_hit, value});
}

void Sketch::finish_by_item(const Expr& is_stored, const std::optional<Expr>& value) {
  const std::vector<ir::Symbol>& axes = domain_.item_axes;
  const ir::Substitution at = {
      {item_.name(), ir::flattened({axes.begin(), axes.end()}, ir::extents_of(axes))}};
  ir::Definition func = func_;
  ir::Scatter& stores = *func.scatter;
  Expr condition = from_ir(ir::substitute(is_stored.value().node, at));
  const ir::Conditions inside = ir::unproved_bounds(domain_.of_places(stores.positions),
                                                    domain_.of_places(ir::extents_of(func.axes)));
  condition = from_ir(ir::make_masked(inside, condition.value().node, Expr(true).value().node));
  if (stores.condition) condition = from_ir(stores.condition) & condition;
  stores.condition = condition.value().node;
  stores.is_distinct = true;
  if (value) stores.value = ir::substitute(value->value().node, at);
  install(std::move(func), {is_stored, value.value_or(0)});
}

void Sketch::finish_by_key(const Expr& is_stored, const Expr& key, const Expr& value) {
  const std::vector<ir::Index> digits =
      ir::unflattened(front::to_index(clamped(key, size_of(domain_.places)), func_.where),
                      domain_.of_places(ir::extents_of(func_.axes)));
  ir::Definition func = func_;
  ir::Scatter& stores = *func.scatter;
  stores.axes = symbols_of(in_lanes(item_));
  auto digit = digits.begin();
  for (std::size_t d = 0; d < stores.positions.size(); ++d) {
    if (!domain_.lane_of[d]) stores.positions[d] = *digit++;
  }
  stores.condition = is_stored.value().node;
  stores.value = value.value().node;
  stores.is_distinct = true;
  install(std::move(func), {is_stored, key, value});
}

void Sketch::install(ir::Definition func, const std::vector<Expr>& used) {
  std::vector<front::Wanted> wanted;
  for (const auto& [key, declared] : front::uses_of(used, func_.where)) {
    if (declared->kind == front::Declaration::Kind::func) wanted.push_back({.func = declared});
  }
  std::vector<ir::Definition> added =
      front::normalise(program_.name, handles_, wanted, func_.where).definitions;
  for (ir::Definition& helper : added) {
    helper.where = func_.where;
    // The Funcs that a sort or a nested reduction adds were named with no regard for the program.
    const std::string taken = std::exchange(helper.name, ir::unused_name(program_, helper.name));
    for (ir::Definition& reader : added) {
      if (helper.name == taken) break;
      ir::rewrite_expressions(
          reader, [&](const ir::Expr& part) { return ir::with_renamed(part, taken, helper.name); });
    }
  }
  added.insert(added.begin(), adopted_.begin(), adopted_.end());
  replace_func(program_, added, std::move(func));
}

}  // namespace tw::sched::scatters
