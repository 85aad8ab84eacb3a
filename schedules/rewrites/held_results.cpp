#include <algorithm>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/rewrites/rewrites.h"

namespace tw::sched {
namespace {

bool can_hold(Draft& draft, const ir::Definition& owner) {
  const FuncSchedule& schedule = draft.scheduled.funcs.at(owner.name);
  const ir::Output* output = ir::find_output(draft.program(), owner.name);
  return schedule.placement == Placement::root && !owner.reduction && owner.carries.empty() &&
         !schedule.is_partitioned && schedule.writes_into.empty() &&
         (output == nullptr || !output->update);
}

/// Moves the definition of `site.func` to a new Func at `site`, and returns the new Func's name.
std::string hold(Draft& draft, const Step& step, const Site& site) {
  ir::Definition held = *ir::find_definition(draft.program(), site.func);
  held.name = ir::unused_name(draft.program(), site.func + "_held");
  ir::Definition& owner = draft.definition({site.func});
  for (int component = 0; ir::Expr& value : held.values) {
    // The readers must see what they would have loaded from memory.
    if (const ir::Apply* narrow = ir::as(value, ir::Op::narrow))
      value = ir::make_apply(value->type, ir::Op::cast, narrow->args, value->where);
    owner.values[component] = ir::read_of(held, {held.axes.begin(), held.axes.end()}, component);
    ++component;
  }
  const std::string name = held.name;
  draft.add_func(step, std::move(held), site.func);
  draft.place(name, ComputeAt{site.func, site.axis}, step.where);
  std::swap(draft.scheduled.funcs.at(name).stagings, draft.scheduled.funcs.at(site.func).stagings);
  return name;
}

}  // namespace

void hold_results_for_readers(Draft& draft) {
  std::vector<std::pair<std::string, Site>> readers;
  for (const auto& [name, func] : draft.scheduled.funcs) {
    if (draft.on_gpu() && func.with && func.with->func != name &&
        std::ranges::count(draft.operands_of(name), func.with->func) != 0 &&
        can_hold(draft, *ir::find_definition(draft.program(), func.with->func))) {
      readers.emplace_back(name, *func.with);
    }
  }
  std::map<std::string, std::string> held;
  for (const auto& [reader, site] : readers) {
    const Step& step = *draft.steps_of<ComputeWith>(reader).back();
    if (!held.contains(site.func)) held[site.func] = hold(draft, step, site);
    const auto leads_to_owner = [&, &owner = site.func](const std::string& func) {
      return draft.is_inlined(func) && std::ranges::count(draft.operands_of(func), owner) != 0;
    };
    for (ir::Expr& value : draft.definition(step).values) {
      value = ir::with_renamed(ir::inline_reads(draft.program(), value, leads_to_owner), site.func,
                               held.at(site.func));
    }
  }
}

}  // namespace tw::sched
