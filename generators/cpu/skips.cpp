#include "generators/cpu/skips.h"

#include <algorithm>

#include "generators/cpu/indices.h"
#include "schedules/analysis/margins.h"

namespace tw::cpu {
namespace {

/// Whether `condition` compares with data that exists before the kernel starts.
bool reads_stored_data(const sched::Scheduled& scheduled, const ir::Less& condition) {
  const ir::Index slack = condition.right - condition.left;
  bool is_stored = true;
  visit_reads(ir::make_index_value(slack), [&](const ir::Read& read) {
    const auto func = scheduled.funcs.find(read.tensor);
    is_stored = is_stored &&
                (func == scheduled.funcs.end() || func->second.placement == sched::Placement::root);
  });
  return is_stored && ir::is_data_dependent(slack);
}

/// Adds an array of one element, outside the loop, for the greatest `bound` as the loops `over`
/// run. Halide can bound a loop by such a 32-bit load, but not by the expression itself.
ir::Index add_greatest(Nest& nest, const MaskedLoop& loop, const char* role, const ir::Index& bound,
                       const std::vector<ir::Symbol>& over) {
  const ir::Combiner greatest = ir::make_combiner(ir::Combiner::Kind::max, Type::i32);
  Sweep sweep{.values = {ir::make_cast(Type::i32, ir::make_index_value(bound))},
              .combiner = greatest};
  for (const ir::Symbol& axis : over) sweep.loops.push_back({axis});
  const auto is_unknown = [&](const ir::Symbol& axis) {
    return !contains(loop.outside.loops, axis) && !contains(over, axis);
  };
  std::ranges::copy_if(loop.func.mask, std::back_inserter(sweep.mask),
                       [&](const ir::Less& condition) { return !uses(condition, is_unknown); });
  const std::string name = loop.inside.loops.back().name() + role;
  nest.arrays[name] = {.name = name,
                       .scope = loop.outside,
                       .types = {Type::i32},
                       .sweeps = {{.values = greatest.identity}, sweep}};
  return ir::Index::opaque(ir::make_read(Type::i32, {name}));
}

/// The conditions on the variable of `loop` that follow from the conditions `from_data`.
ir::Conditions bounds_from(Nest& nest, const MaskedLoop& loop, const ir::Conditions& from_data,
                           const AxisTest& is_inside) {
  const ir::Symbol& variable = loop.inside.loops.back();
  sched::SpanRequest request{.loop = variable, .is_inside = is_inside};
  for (const FuncLoop& inner : std::span(loop.func.loops).subspan(loop.position)) {
    if (!inner.reduces) request.results.push_back(inner.loop.axis);
  }
  const auto [first, end, over] = sched::live_span(from_data, request);
  ir::Conditions bounds;
  if (end != variable.extent())
    bounds.push_back({variable, add_greatest(nest, loop, "$end", max(end, 0), over)});
  // The loop runs from the least `first`, which is the greatest number of iterations from there on.
  if (first != 0) {
    const ir::Index later = add_greatest(nest, loop, "$lead", variable.extent() - first, over);
    bounds.push_back({variable.extent() - 1 - variable, later});
  }
  return bounds;
}

}  // namespace

void skip_dead_tiles(Nest& nest, const sched::Scheduled& scheduled, const MaskedLoop& loop) {
  const AxisTest is_inside = [&](const ir::Symbol& axis) {
    return axis.is_axis() && !contains(loop.inside.loops, axis);
  };
  ir::Conditions from_data;
  ir::Conditions others;
  for (const ir::Less& condition : loop.live) {
    (reads_stored_data(scheduled, condition) ? from_data : others).push_back(condition);
  }
  const ir::Conditions bounds = bounds_from(nest, loop, from_data, is_inside);
  const ir::Symbol& variable = loop.inside.loops.back();
  const bool is_leaf = !loop.func.loops[loop.position].leaf.empty();
  for (auto& [name, array] : nest.arrays) {
    // A copy that is packed further out has a loop of the same name, but not the arrays of bounds.
    const bool is_in_loop =
        contains(array.scope.loops, variable) || name == loop.inside.place->array;
    for (Sweep& sweep : array.sweeps) {
      const std::vector<ir::Symbol> around = enter(array.scope, name, sweep.loops).loops;
      if (!contains(around, variable)) continue;
      const auto varies = [&](const ir::Symbol& it) {
        return is_inside(it) || !contains(around, it);
      };
      ir::Conditions needed;
      if (is_leaf) needed = relaxed(is_in_loop ? others : loop.live, varies);
      if (is_in_loop) needed.insert(needed.end(), bounds.begin(), bounds.end());
      for (const ir::Less& condition : needed) require(sweep.mask, condition);
    }
  }
}

}  // namespace tw::cpu
