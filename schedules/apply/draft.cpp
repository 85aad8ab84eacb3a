#include "schedules/apply/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/scans.h"
#include "dsl/ir/text.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/exactness.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/gathers.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/long_chains.h"
#include "schedules/apply/scan_steps.h"
#include "schedules/rewrites/bad_gathers.h"
#include "schedules/rewrites/recomputing.h"
#include "schedules/rewrites/scatters/scatters.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"

namespace tw::sched {
namespace {

using Names = std::vector<std::string>;

bool contains(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// For an error message, says what an axis was split or fused into. Empty if it was neither.
std::string fate_of(const FuncSchedule& func, const std::string& axis) {
  for (const AxisRelation& relation : func.relations) {
    const auto* split = std::get_if<AxisSplit>(&relation);
    const auto* fuse = std::get_if<AxisFuse>(&relation);
    if (split != nullptr && split->parent == axis) {
      return fmt::format("split into {} and {}", split->outer, split->inner);
    }
    if (fuse != nullptr && contains(fuse->parts, axis)) return "fused into " + fuse->fused;
  }
  return "";
}

ir::ValueHome value_home_of(const Draft& draft, const std::string& func,
                            const std::set<std::string>& staged) {
  if (draft.is_inlined(func)) {
    return staged.contains(func) ? ir::ValueHome::in_tiles : ir::ValueHome::recomputed;
  }
  const Step* placing = draft.placing_step(func);
  const bool is_in_a_loop = placing != nullptr && holds_alternative<ComputeAt>(placing->verb);
  return is_in_a_loop ? ir::ValueHome::in_tiles : ir::ValueHome::in_memory;
}

}  // namespace

void refuse(const Step& step, const std::string& problem) {
  throw ScheduleError(fmt::format("{}: {}", to_string(step), problem), step.where);
}

Draft::Draft(const ir::Program& program, const Target& target, const Steps& steps)
    : scheduled{with_recomputing(with_direct_scatters(program, target, steps), steps), target, {}} {
  std::set<std::string> staged;
  for (const Step& step : steps) {
    steps_[step.func].push_back(&step);
    if (const auto* stage = std::get_if<Stage>(&step.verb)) staged.insert(stage->operand);
  }
  make_recurrences(*this);
  add_kept_funcs(scheduled.program);
  keep_funcs_at_root();
  give_nan_for_bad_gathers(scheduled.program,
                           [&](const std::string& func) { return is_inlined(func); });
  ir::require_exactness(scheduled.program, [&](const std::string& func) {
    return value_home_of(*this, func, staged);
  });
  for (const ir::Definition& definition : scheduled.program.definitions) {
    scheduled.funcs[definition.name] = fresh_schedule(definition);
  }
}

void Draft::keep_funcs_at_root() {
  const std::set<std::string> cuts = funcs_that_cut_long_chains(program());
  for (const std::string& func : cuts) {
    const Step* placing = placing_step(func);
    if (placing == nullptr || !holds_alternative<ComputeInline>(placing->verb)) continue;
    if (is_butterfly(*ir::find_definition(program(), func))) {
      refuse(*placing,
             "this Func is a butterfly, so each read of it would compute all its results. "
             "Remove this step.");
    }
    refuse(*placing, fmt::format("this would nest more than {} operations, or give a read's "
                                 "indices more than {} terms. Remove this step.",
                                 kDeepestInlining, kLargestInlinedIndices));
  }
  at_root_ = cuts;
  for (const ir::Definition& func : program().definitions) {
    if (func.ends_slab) at_root_.insert(func.name);
  }
  at_root_.merge(funcs_that_check_gathers(program()));
  stores_ = plan_stores(program(), on_gpu(), cuts);
  scheduled.shards = stores_.shards;
  at_root_.insert(stores_.at_root.begin(), stores_.at_root.end());
  for (const std::string& func : stores_.staying_at_root) {
    const Step* placing = placing_step(func);
    if (placing == nullptr || (!holds_alternative<ComputeInline>(placing->verb) &&
                               !holds_alternative<ComputeAt>(placing->verb))) {
      continue;
    }
    const bool is_in_scatter = ir::find_definition(program(), func)->scatter ||
                               stores_.writes_into.contains(func) || stores_.shards.contains(func);
    refuse(*placing, is_in_scatter ? "a scatter is always stored at root. Remove this step."
                                   : "this Func must be finished before a write in place, so it "
                                     "needs a kernel of its own. Remove this step.");
  }
}

FuncSchedule Draft::fresh_schedule(const ir::Definition& definition) const {
  FuncSchedule func;
  func.placement = is_inlined(definition.name) ? Placement::inlined : Placement::root;
  const std::vector<const Step*>& steps = steps_on(definition.name);
  func.where = steps.empty() ? definition.where : steps.front()->where;
  for (const ir::Symbol& axis : all_axes(definition)) {
    func.leaves.push_back({.name = axis.name(),
                           .kind = on_gpu() ? Leaf::Kind::tile : Leaf::Kind::loop,
                           .reduces = func.leaves.size() >= definition.axes.size(),
                           .where = func.where});
  }
  if (ir::is_state(definition)) func.leaves.back().kind = Leaf::Kind::loop;
  func.is_partitioned = definition.scatter.has_value();
  if (stores_.writes_into.contains(definition.name))
    func.writes_into = stores_.writes_into.at(definition.name);
  func.stays_at_root = stores_.staying_at_root.contains(definition.name);
  func.follows_checks = stores_.following_checks.contains(definition.name);
  return func;
}

FuncSchedule& Draft::func(const Step& step, const std::string& name) {
  if (const auto found = scheduled.funcs.find(name); found != scheduled.funcs.end()) {
    return found->second;
  }
  if (ir::find_input(program(), name) != nullptr) {
    refuse(step, fmt::format("{0} is an input, which is not computed. To copy it, write "
                             "FUNC.stage({0}, AXIS) on a Func that reads it.",
                             name));
  }
  Names names;
  for (const ir::Definition& definition : program().definitions) names.push_back(definition.name);
  refuse(step,
         fmt::format("{} has no Func {}. {}", program().name, name, suggest(name, names, "Funcs")));
}

ir::Definition& Draft::definition(const Step& step) {
  func(step);
  std::vector<ir::Definition>& definitions = program().definitions;
  return definitions[ir::find_definition(program(), step.func) - definitions.data()];
}

std::size_t Draft::position(const Step& step, const std::string& name, const std::string& axis) {
  const FuncSchedule& owner = func(step, name);
  if (const Leaf* found = find_leaf(owner, axis)) return found - owner.leaves.data();
  Names names;
  names.reserve(owner.leaves.size());
  for (const Leaf& other : owner.leaves) names.push_back(other.name);
  if (const std::string fate = fate_of(owner, axis); !fate.empty()) {
    refuse(step,
           fmt::format("{}'s axis {} is {}. Use one of {}.", name, axis, fate, ir::join(names)));
  }
  for (const std::string& operand : operands_of(name)) {
    const ir::Definition* producer = ir::find_definition(program(), operand);
    if (producer == nullptr || !producer->reduction) continue;
    if (std::ranges::count(producer->reduction->axes, axis, &ir::Symbol::name) == 0) continue;
    refuse(step,
           fmt::format("{} has no axis {}. It reads {}, which reduces over {}: name that Func.",
                       name, axis, operand, axis));
  }
  refuse(step, fmt::format("{} has no axis {}. {}", name, axis, suggest(axis, names, "axes")));
}

Leaf& Draft::leaf(const Step& step, const std::string& axis) {
  Leaf& found = func(step).leaves[position(step, step.func, axis)];
  found.where = step.where;
  return found;
}

const std::vector<const Step*>& Draft::steps_on(const std::string& func) const {
  static const std::vector<const Step*> kNone;
  const auto found = steps_.find(func);
  return found == steps_.end() ? kNone : found->second;
}

const Step* Draft::placing_step(const std::string& func) const {
  const Step* stated = nullptr;
  const Step* implied = nullptr;
  for (const Step* step : steps_on(func)) {
    const Verb& verb = step->verb;
    if (holds_alternative<ComputeInline>(verb) || holds_alternative<ComputeRoot>(verb) ||
        holds_alternative<ComputeAt>(verb)) {
      stated = step;
    } else if (holds_alternative<GpuBlocks>(verb) || holds_alternative<ComputeWith>(verb) ||
               holds_alternative<Partition>(verb) || holds_alternative<StoreRoot>(verb)) {
      implied = step;
    }
  }
  return stated != nullptr ? stated : implied;
}

bool Draft::is_inlined(const std::string& func) const {
  const ir::Definition* definition = ir::find_definition(scheduled.program, func);
  if (definition == nullptr || definition->reduction || !definition->carries.empty()) return false;
  if (ir::find_output(scheduled.program, func) != nullptr) return false;
  const Step* placing = placing_step(func);
  if (placing == nullptr) return !at_root_.contains(func);
  return std::holds_alternative<ComputeInline>(placing->verb);
}

Names Draft::operands_of(const std::string& func) const {
  const auto read_by = [&](const std::string& name) {
    return ir::tensors_read(*ir::find_definition(scheduled.program, name));
  };
  Names operands = read_by(func);
  std::set<std::string> listed(operands.begin(), operands.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!is_inlined(operands[i])) continue;
    for (const std::string& deeper : read_by(operands[i])) {
      if (listed.insert(deeper).second) operands.push_back(deeper);
    }
  }
  return operands;
}

std::string Draft::operand(const Step& step, const std::string& name) const {
  const Names operands = operands_of(step.func);
  if (contains(operands, name)) return name;
  for (const std::string& candidate : operands) {
    auto link = stands_for.find(candidate);
    while (link != stands_for.end() && link->second != name) link = stands_for.find(link->second);
    if (link != stands_for.end()) return candidate;
  }
  refuse(step, fmt::format("{} does not read {}, directly or through inlined Funcs. {}", step.func,
                           name, suggest(name, operands, "operands")));
}

void Draft::add_func(const Step& step, ir::Definition definition, const std::string& before) {
  const std::string name = definition.name;
  if (!is_plain_name(name)) refuse(step, fmt::format("'{}' cannot be the name of a Func.", name));
  if (ir::is_taken(program(), name)) {
    refuse(step,
           fmt::format("this makes a Func {}, but that name is taken. Rename one of them.", name));
  }
  std::vector<ir::Definition>& definitions = program().definitions;
  const auto place = std::ranges::find(definitions, before, &ir::Definition::name);
  const ir::Definition& added = *definitions.insert(place, std::move(definition));
  at_root_.insert(name);
  scheduled.funcs[name] = fresh_schedule(added);
}

void Draft::place(const std::string& func, const Verb& verb, const SourceLocation& where) {
  steps_[func].push_back(&placements_.emplace_back(Step{func, verb, where}));
  FuncSchedule& placed = scheduled.funcs.at(func);
  if (const auto* with = std::get_if<ComputeWith>(&verb)) {
    placed.with = Site{with->func, with->axis};
  } else if (const auto* at = std::get_if<ComputeAt>(&verb)) {
    placed.placement = Placement::at;
    placed.site = {at->func, at->axis};
  } else {
    placed.placement = holds_alternative<ComputeRoot>(verb) ? Placement::root : Placement::inlined;
  }
}

}  // namespace tw::sched
