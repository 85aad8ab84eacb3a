#include "schedules/analysis/stores.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/scatters.h"
#include "schedules/analysis/shards.h"

namespace tw::sched {
namespace {

/// Appends the conditions that hold exactly where the boolean `test` does. Comparisons of indices
/// stay comparisons, so that a mask such as j < n keeps its vectors.
void add_conditions(const ir::Expr& test, ir::Conditions& conditions) {
  if (const ir::Apply* both = ir::as(test, ir::Op::bit_and)) {
    for (const ir::Expr& part : both->args) add_conditions(part, conditions);
    return;
  }
  const auto* constant = ir::as<ir::Constant>(test);
  if (constant != nullptr && constant->integer != 0) return;
  const bool compares =
      ir::as(test, ir::Op::less) != nullptr || ir::as(test, ir::Op::less_equal) != nullptr;
  const ir::Conditions implied = compares ? ir::implied_by(test, true) : ir::Conditions{};
  conditions.push_back(implied.empty()
                           ? ir::Less{0, ir::Index::opaque(ir::make_cast(Type::i32, test))}
                           : implied.front());
}

/// The update that writes the buffer of `tensor` into an input, or null.
const ir::Update* update_holding(const Scheduled& scheduled, const std::string& tensor) {
  for (const std::string& whole : with_wholes(scheduled, tensor)) {
    const ir::Output* output = ir::find_output(scheduled.program, whole);
    if (output != nullptr && output->update) return &*output->update;
  }
  return nullptr;
}

Destination in_scatter(const Scheduled& scheduled, const ir::Definition& scatter,
                       const std::vector<ir::Expr>& values) {
  Destination to{.tensor = scatter.name, .indices = position_in(scatter, values)};
  to.inside = ir::unproved_bounds(to.indices, ir::shape_of(scheduled.program, scatter.name));
  to.outside =
      fmt::format("an index into {} is out of range", with_wholes(scheduled, scatter.name).back());
  const std::size_t condition = to.indices.size() + 1;
  add_conditions(values.at(condition), to.condition);
  ir::Conditions guarded;
  for (std::size_t n = 0; condition + 1 + n < values.size(); ++n) {
    guarded.push_back({0, ir::Index::opaque(values[condition + 1 + n])});
    to.guards.push_back(update_holding(scheduled, scatter.name)->guards->at(n));
    to.guards.back().condition = guarded.back();
  }
  std::erase_if(to.inside, [&](const ir::Less& bound) { return ir::proves(bound, guarded); });
  return to;
}

Destination in_slice(const Scheduled& scheduled, const ir::Definition& func,
                     const ir::Output& output, std::vector<ir::Index> position) {
  const auto inlined = [&](const ir::Index& index) {
    return ir::Index::opaque(
        inlined_values(scheduled, {.values = {ir::make_index_value(index)}}).front());
  };
  Destination to{.tensor = output.update->input, .indices = std::move(position)};
  for (std::size_t d = 0; d < to.indices.size(); ++d) {
    to.indices[d] = to.indices[d] + inlined(output.update->offsets[d]);
  }
  to.guards = output.update->guards.value_or(to.guards);
  for (const ir::Less& fits : slice_fits(scheduled.program, output)) {
    to.guards.push_back(
        {fits,
         fmt::format("the slice that {} updates does not lie inside {}", func.name, to.tensor),
         func.where});
  }
  for (ir::Requirement& guard : to.guards) {
    guard.condition = {inlined(guard.condition.left), inlined(guard.condition.right)};
  }
  return to;
}

}  // namespace

std::optional<ir::Op> atomic_op_of(const ir::Scatter& scatter) {
  using enum ir::Op;
  const Type type = scatter.value->type;
  if (!scatter.combiner || ir::is_float(type) || ir::bytes_of(type) < 4) return {};
  const auto* merge = ir::as<ir::Apply>(scatter.combiner->merged.front());
  if (merge == nullptr || merge->args.size() != 2) return {};
  const auto* first = ir::as<ir::Variable>(merge->args[0]);
  const auto* second = ir::as<ir::Variable>(merge->args[1]);
  if (first == nullptr || second == nullptr || first->name == second->name) return {};
  for (const ir::Op op : {add, min, max, bit_and, bit_or, bit_xor}) {
    if (merge->op == op) return op;
  }
  return {};
}

bool is_direct(const ir::Scatter& scatter, bool on_gpu) {
  return !on_gpu || scatter.is_distinct || atomic_op_of(scatter);
}

const ir::Definition* scatter_of(const Scheduled& scheduled, const std::string& func) {
  const std::string& scatter = scheduled.funcs.at(func).writes_into;
  return scatter.empty() ? nullptr : ir::find_definition(scheduled.program, scatter);
}

std::vector<ir::Index> position_in(const ir::Definition& scatter,
                                   const std::vector<ir::Expr>& values) {
  std::vector<ir::Index> position;
  position.reserve(scatter.axes.size());
  for (std::size_t d = 1; d <= scatter.axes.size(); ++d) {
    position.push_back(ir::Index::opaque(values.at(d)));
  }
  return position;
}

ir::Scatter scatter_from(const ir::Definition& scatter, const std::vector<ir::Expr>& values) {
  ir::Scatter result = *scatter.scatter;
  result.value = values.front();
  result.positions = position_in(scatter, values);
  if (result.condition) result.condition = values.at(scatter.axes.size() + 1);
  return result;
}

std::vector<ir::Symbol> colliding_axes(const Scheduled& scheduled, const ir::Definition& func) {
  const ir::Definition* scatter = scatter_of(scheduled, func.name);
  if (scatter == nullptr || scatter->scatter->is_distinct) return {};
  ir::Definition whole = *scatter;
  whole.scatter = scatter_from(*scatter, func.values);
  const std::set<std::string> apart = ir::axes_told_apart(whole);
  std::vector<ir::Symbol> axes = func.axes;
  std::erase_if(axes, [&](const ir::Symbol& axis) {
    return axis.extent() == 1 || apart.contains(axis.name());
  });
  return axes;
}

std::map<std::string, std::string> overwriters_in(const Scheduled& scheduled) {
  std::map<std::string, std::string> overwriters;
  for (const auto& [name, func] : scheduled.funcs) {
    if (func.writes_into.empty()) continue;
    const auto* start = ir::as<ir::Read>(scatter_of(scheduled, name)->values.front());
    if (start != nullptr) overwriters[start->tensor] = name;
  }
  return overwriters;
}

ir::Conditions slice_fits(const ir::Program& program, const ir::Output& output) {
  std::vector<ir::Index> room = ir::shape_of(program, output.update->input);
  const std::vector<ir::Index> slice = ir::shape_of(program, output.func);
  for (std::size_t d = 0; d < room.size(); ++d) room[d] = room[d] - slice[d] + 1;
  return ir::unproved_bounds(output.update->offsets, room);
}

Destination destination_of(const Scheduled& scheduled, const ir::Definition& func,
                           std::vector<ir::Index> position, const std::vector<ir::Expr>& values) {
  if (const ir::Definition* scatter = scatter_of(scheduled, func.name)) {
    return in_scatter(scheduled, *scatter, values);
  }
  const ir::Output* output = ir::find_output(scheduled.program, func.name);
  if (output == nullptr || !output->update) return {func.name, std::move(position)};
  return in_slice(scheduled, func, *output, std::move(position));
}

ir::Expr merged_into(const ir::Scatter& scatter, const ir::Expr& old, const ir::Expr& value) {
  if (!scatter.combiner) return value;
  const ir::Expr wide = ir::make_cast(value->type, old);
  return ir::make_cast(old->type, ir::combine(*scatter.combiner, {wide}, {value}).front());
}

}  // namespace tw::sched
