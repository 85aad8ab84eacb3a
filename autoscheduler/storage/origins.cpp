#include "autoscheduler/storage/origins.h"

#include <algorithm>

#include "autoscheduler/analysis/work.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler {

Origins origins_in(const Graph& graph, const std::set<std::string>& prepared) {
  Origins origins;
  for (const ir::InputTensor& input : graph.program().inputs) {
    if (input.is_weight) origins.from_weights.insert(input.name);
    const bool is_code = ir::is_float(input.type)
                             ? ir::is_float8(input.type)
                             : input.type != Type::boolean && input.type != Type::i64;
    if (input.is_weight && is_code) origins.from_codes.insert(input.name);
  }
  for (const ir::Definition& func : graph.program().definitions) {
    const Names& operands = graph.operands(func.name);
    const auto add_to = [&](std::set<std::string>& set, bool starts_it) {
      const auto is_in = [&](const std::string& operand) { return set.contains(operand); };
      if (starts_it || std::ranges::any_of(operands, is_in)) set.insert(func.name);
    };
    add_to(origins.from_weights, false);
    add_to(origins.from_codes, false);
    add_to(origins.after_arithmetic, arithmetic_in(func.values) > 0 || gathers(func));
    add_to(origins.after_reduction, func.reduction && !prepared.contains(func.name));
    const auto is_reduced = [&](const std::string& operand) {
      return origins.after_reduction.contains(operand) &&
             !origins.after_butterfly.contains(operand);
    };
    const bool is_butterfly = sched::is_butterfly(func);
    const bool only_maps = !func.reduction && std::ranges::none_of(operands, is_reduced);
    if (ir::is_float(func.values.front()->type) && !prepared.contains(func.name) &&
        (is_butterfly || only_maps)) {
      add_to(origins.after_butterfly, is_butterfly);
    }

    double points = 1;
    for (const ir::Symbol& axis : sched::all_axes(func)) {
      points *= number(typical(graph.program(), axis.extent()));
    }
    const auto is_full = [&](const std::string& name) { return graph.elements(name) >= points; };
    const bool is_outer = !func.reduction && std::ranges::none_of(operands, is_full);
    bool broadcasts = false;
    for (const std::string& operand : operands) {
      // A value that spreads over a new axis, as in a step of a Markov chain, normalises nothing.
      if (is_outer) origins.statistics.erase(operand);
      const bool is_statistic = origins.statistics.contains(operand);
      if (graph.elements(operand) == points && (ir::reduces_axes(func) || is_statistic)) {
        origins.statistics.insert(func.name);
      }
      broadcasts = broadcasts || (is_statistic && !is_full(operand));
    }
    if (!func.reduction) add_to(origins.normalised, broadcasts);
  }
  return origins;
}

}  // namespace tw::autoscheduler
