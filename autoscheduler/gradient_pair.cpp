#include "autoscheduler/gradient_pair.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/storage/saved.h"
#include "dsl/gradient/pair.h"
#include "dsl/gradient/repeats.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

void add_saving_steps(const ir::Program& program, const sched::Steps& steps, Saving& saving) {
  for (const sched::Step& step : steps) {
    if (const auto* inner = std::get_if<sched::Specialize>(&step.verb))
      add_saving_steps(program, inner->steps, saving);
    if (!sched::decides_saving(step)) continue;
    const auto refuse = [&](const std::string& problem) {
      throw ScheduleError(fmt::format("{}: {}", sched::to_string(step), problem), step.where);
    };
    if (ir::find_definition(program, step.func) == nullptr) {
      Names funcs;
      for (const ir::Definition& func : program.definitions) funcs.push_back(func.name);
      refuse(fmt::format("{} has no Func {}. {}", program.name, step.func,
                         sched::suggest(step.func, funcs, "Funcs")));
    }
    const bool saves = holds_alternative<sched::SaveForBackward>(step.verb);
    (saves ? saving.saved : saving.recomputed).insert(step.func);
    if ((saves ? saving.recomputed : saving.saved).contains(step.func))
      refuse(step.func + " is both saved and recomputed. Remove one of the two steps.");
  }
}

/// Also recomputes what is part of a recomputed Func's definition: a reduction in the formula of y
/// becomes a Func of its own, named y_sum or the like.
void add_nested_funcs(const ir::Program& program, Saving& saving) {
  if (saving.recomputed.empty()) return;
  const Graph graph(program);
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    const Names& readers = graph.readers(func.name);
    if (readers.size() == 1 && saving.recomputed.contains(readers.front()) &&
        func.name.starts_with(readers.front() + "_") && !saving.saved.contains(func.name) &&
        (func.reduction || func.scatter)) {
      saving.recomputed.insert(func.name);
    }
  }
}

}  // namespace

GradientPair pair_by_cost(const Pipeline& pipeline, const std::vector<std::string>& wrt,
                          const std::vector<std::string>& of, const Schedule& schedule,
                          const PairOptions& options) {
  Saving saving;
  for (const sched::Section& section : schedule.sections())
    add_saving_steps(pipeline.annotated(), section.steps, saving);
  for (const std::string& func : options.checkpointed) {
    if (!saving.saved.contains(func)) saving.recomputed.insert(func);
  }
  add_nested_funcs(pipeline.annotated(), saving);
  ir::Joint joint = ir::joint_program(pipeline.annotated(), wrt, of);
  ir::adjoint::drop_copied_gradients(joint, options.shares_gradients);
  const Names saved = choose_saved(joint, saving);
  return ir::cut(joint, saved);
}

}  // namespace tw::autoscheduler

tw::GradientPair tw::gradient_pair(const Pipeline& pipeline, const std::vector<std::string>& wrt,
                                   const std::vector<std::string>& of, const Schedule& schedule) {
  return autoscheduler::pair_by_cost(pipeline, wrt, of, schedule, {});
}
