#include "schedules/analysis/prepared.h"

#include <algorithm>
#include <map>

#include "schedules/analysis/leaves.h"
#include "schedules/analysis/tables.h"
#include "schedules/rewrites/updates.h"

namespace tw::sched {
namespace {

using Names = std::set<std::string>;

/// Returns the weights that no call updates, and the dims that their shapes determine.
Names known_between_calls(const ir::Program& program) {
  Names known;
  for (const ir::InputTensor& input : program.inputs) {
    if (!input.is_weight) continue;
    known.insert(input.name);
    for (const ir::Index& extent : input.shape) {
      if (const auto dim = extent.symbol()) known.insert(dim->name());
    }
  }
  for (const ir::Output& output : program.outputs) {
    if (output.update) known.erase(output.update->input);
  }
  return known;
}

/// The tensors, scalars and dims that a Func needs.
Names needs_of(const ir::Definition& definition) {
  Names needs;
  const auto add_dims = [&](const std::vector<ir::Symbol>& symbols) {
    for (const ir::Symbol& symbol : symbols) {
      if (!symbol.is_axis()) needs.insert(symbol.name());
    }
  };
  for (const ir::Symbol& axis : all_axes(definition)) add_dims(ir::symbols_of(axis.extent()));
  for (const ir::Expr& value : definition.values) {
    add_dims(ir::symbols_of(value));
    ir::visit(value, [&](const ir::Expr& node) {
      if (const auto* read = ir::as<ir::Read>(node)) needs.insert(read->tensor);
      if (const auto* scalar = ir::as<ir::Variable>(node)) needs.insert(scalar->name);
    });
  }
  return needs;
}

}  // namespace

Names prepared_funcs(const Scheduled& scheduled) {
  const ir::Program& program = scheduled.program;
  Names known = known_between_calls(program);
  if (known.empty() && std::ranges::none_of(program.definitions, is_table)) return {};
  std::map<std::string, std::vector<std::string>> dependents;
  for (const auto& [name, func] : scheduled.funcs) {
    // The totals of a chained scan must be cleared whenever the scan runs.
    if (func.chaining) dependents[kernel_of(scheduled, name)].push_back(func.chaining->totals);
    if (func.is_stored_too) dependents[kernel_of(scheduled, name)].push_back(name);
  }
  for (const ir::Definition& definition : program.definitions) {
    const FuncSchedule& func = scheduled.funcs.at(definition.name);
    // A multi-launch scan overwrites its initial values, so it must run again in every call.
    const bool repeats = !func.multi_launch_state.empty() ||
                         (!definition.carries.empty() && func.placement == Placement::root);
    const bool is_set_by_calls =
        ir::find_output(program, definition.name) != nullptr || definition.name == kIndicesAreValid;
    // The kernels that fill one buffer must all run in the same phase.
    const bool shares_buffer = func.is_partitioned || !func.writes_into.empty() ||
                               scheduled.shards.contains(definition.name);
    if (!is_set_by_calls && !repeats && !shares_buffer) known.insert(definition.name);
    for (const std::string& need : needs_of(definition))
      dependents[need].push_back(definition.name);
    if (!definition.carries.empty()) dependents[definition.name].push_back(definition.carries);
    if (func.with) {  // Funcs that share loops run in the same phase.
      dependents[definition.name].push_back(func.with->func);
      dependents[func.with->func].push_back(definition.name);
    }
  }
  std::vector<std::string> from_calls;
  for (const auto& entry : dependents) {
    if (!known.contains(entry.first)) from_calls.push_back(entry.first);
  }
  while (!from_calls.empty()) {
    const std::string name = from_calls.back();
    from_calls.pop_back();
    for (const std::string& dependent : dependents[name]) {
      if (known.erase(dependent) != 0) from_calls.push_back(dependent);
    }
  }
  return known;
}

}  // namespace tw::sched
