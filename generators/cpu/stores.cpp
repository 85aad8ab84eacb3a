#include "generators/cpu/stores.h"

#include "schedules/analysis/stores.h"

namespace tw::cpu {
namespace {

ir::Index one_if(const ir::Conditions& conditions) {
  return ir::Index::opaque(
      ir::make_masked(conditions, ir::make_integer(Type::i32, 1), ir::make_integer(Type::i32, 0)));
}

/// A condition that holds where `to.inside` does. Evaluating it reports the places where that fails
/// although `wanted` holds. It is one condition, so that Halide cannot test the bounds first.
ir::Less checked_bounds(Nest& nest, const sched::Destination& to, const ir::Conditions& wanted,
                        const SourceLocation& where) {
  const ir::Index is_inside = one_if(to.inside);
  return {check(nest, {{one_if(wanted), is_inside + 1}}, to.outside, where), is_inside};
}

}  // namespace

std::string tensor_written_by(const sched::Scheduled& scheduled, const std::string& func) {
  if (const ir::Definition* scatter = sched::scatter_of(scheduled, func)) return scatter->name;
  const ir::Output* output = ir::find_output(scheduled.program, func);
  return output != nullptr && output->update ? output->update->input : func;
}

void give_buffers(Array& array, const sched::Scheduled& scheduled, const Buffers& buffers) {
  const std::string tensor = tensor_written_by(scheduled, array.name);
  if (sched::scatter_of(scheduled, array.name) != nullptr) array.types = {buffers.at(tensor).type};
  for (int component = 0; component < std::ssize(array.types); ++component) {
    array.buffers.push_back(buffers.at(sched::buffer_name(tensor, component)));
  }
  array.shape = array.buffers[0].shape;
}

void aim_last_sweep(Nest& nest, const sched::Scheduled& scheduled, const ir::Definition& func) {
  Array& array = nest.arrays.at(func.name);
  Sweep sweep = array.sweeps.back();
  array.sweeps.pop_back();
  const sched::Destination to = sched::destination_of(scheduled, func, sweep.indices, sweep.values);
  for (std::size_t d = 0; d < sweep.previous.size(); ++d) {
    sweep.previous[d] = sweep.previous[d] + to.indices[d] - sweep.indices[d];
  }
  sweep.indices = to.indices;
  sweep.mask.insert(sweep.mask.end(), to.condition.begin(), to.condition.end());
  if (!to.inside.empty()) sweep.mask.push_back(checked_bounds(nest, to, sweep.mask, func.where));
  for (const auto& [condition, reason, where] : to.guards) {
    sweep.mask.push_back(condition);
    if (reason.empty()) continue;
    // This sweep writes nothing: its mask is never true, but evaluating the mask runs the check.
    array.sweeps.push_back({.mask = {{0, check(nest, {condition}, reason, where)}},
                            .indices = std::vector<ir::Index>(array.shape.size()),
                            .values = {ir::make_constant(array.types[0], 0)}});
  }
  if (const ir::Definition* scatter = sched::scatter_of(scheduled, func.name)) {
    sweep.values.resize(1);
    if (scatter->scatter->combiner) {
      const ir::Expr merged =
          sched::merged_into(*scatter->scatter, ir::make_variable(array.types[0], "a0"),
                             ir::make_variable(sweep.values[0]->type, "b0"));
      sweep.combiner = {.kind = ir::Combiner::Kind::custom, .merged = {merged}};
    }
  }
  array.sweeps.push_back(std::move(sweep));
}

}  // namespace tw::cpu
