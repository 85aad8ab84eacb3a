// The methods for few items or few places, which find the items of a place by trying them all.
#include "dsl/transforms/editing.h"
#include "schedules/rewrites/scatters/methods.h"
#include "schedules/rewrites/scatters/sketch.h"

namespace tw::sched::scatters {
namespace {

/// The last position of `item` at which `matches` holds, or -1.
Expr last_match(const Sketch& sketch, const Axis& item, const Expr& matches) {
  const Type type = counter_for(sketch.domain().items);
  const Expr numbered = select(matches, cast(type, item), cast(type, -1));
  return sketch.merged(item, true, numbered, ir::make_combiner(ir::Combiner::Kind::max, type));
}

/// With one place, as in c(i, j) += a(i, k) * b(k, j), the scatter is a reduction over its own
/// axes. Keeping those axes lets the schedule see a matmul.
void reduce_items(ir::Program& program, const Sketch& sketch) {
  const ir::Scatter& scatter = sketch.scatter();
  ir::Definition total{.name = sketch.name_for("total"),
                       .values = {scatter.value},
                       .reduction = ir::Reduction{sketch.domain().item_axes, *scatter.combiner},
                       .where = sketch.func().where};
  if (scatter.condition) {
    total.values = {
        ir::make_apply(scatter.value->type, ir::Op::select,
                       {scatter.condition, scatter.value, scatter.combiner->identity[0]})};
  }
  ir::Definition plain = sketch.func();
  std::vector<ir::Index> lanes;
  for (std::size_t d = 0; d < plain.axes.size(); ++d) {
    if (!sketch.domain().lane_of[d]) continue;
    total.axes.push_back(*sketch.domain().lane_of[d]);
    lanes.emplace_back(plain.axes[d]);
  }
  total.storage_order = ir::row_major(lanes.size());
  const ir::Expr initial = plain.values.front();
  const ir::Expr both =
      ir::combine(*scatter.combiner, {ir::make_cast(scatter.value->type, initial)},
                  {ir::read_of(total, lanes)})[0];
  plain.values = {
      both->type == initial->type ? both : ir::make_apply(initial->type, ir::Op::narrow, {both})};
  plain.scatter.reset();
  replace_func(program, {total}, plain);
}

}  // namespace

void compare_pairs(ir::Program& program, const std::string& func) {
  Sketch sketch(program, func, Lanes::shifted);
  const Axis& item = sketch.item();
  const Axis other = sketch.axis("other", sketch.domain().items);
  const Tensor keys = sketch.keys(Checking::stores);
  const Expr meet = keys(sketch.in_batch(other)) == keys(sketch.in_batch(item));
  const Func last = sketch.helper("last");
  last(sketch.in_batch(item)) = last_match(sketch, other, meet);
  std::optional<Expr> value;
  if (sketch.scatter().combiner) {
    const Func total = sketch.helper("total");
    total(sketch.in_lanes(item)) =
        sketch.merged(other, meet, sketch.values()(sketch.in_lanes(other)));
    value = total(sketch.in_lanes(item));
  }
  sketch.finish_by_item(last(sketch.in_batch(item)) == item, value);
}

void compare_with_places(ir::Program& program, const std::string& func) {
  Sketch sketch(program, func, Lanes::whole);
  const Domain& domain = sketch.domain();
  if (const ir::Scatter& scatter = sketch.scatter(); domain.has_one_place(scatter)) {
    if (domain.items == 1) {
      return sketch.finish_by_place(scatter.condition ? from_ir(scatter.condition) : Expr(true),
                                    from_ir(scatter.value));
    }
    if (scatter.combiner) return reduce_items(program, sketch);
  }
  const Axis& item = sketch.item();
  const Axis& place = sketch.place();
  const Tensor keys = sketch.keys(Checking::keys);
  const Tensor values = sketch.values();
  const Expr meet = keys(sketch.in_batch(item)) == cast(keys.type(), place);
  if (sketch.scatter().combiner) {
    const Func total = sketch.helper("total");
    total(sketch.in_lanes(place)) = sketch.merged(item, meet, values(sketch.in_lanes(item)));
    return sketch.finish_by_place(true, total(sketch.in_lanes(place)));
  }
  const Func last = sketch.helper("last");
  last(sketch.in_batch(place)) = last_match(sketch, item, meet);
  const Expr winner = last(sketch.in_batch(place));
  sketch.finish_by_place(winner >= 0, sketch.lane_read(values, winner));
}

}  // namespace tw::sched::scatters
