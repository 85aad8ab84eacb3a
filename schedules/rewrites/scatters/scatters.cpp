#include "schedules/rewrites/scatters/scatters.h"

#include <algorithm>
#include <map>

#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"
#include "schedules/analysis/stores.h"
#include "schedules/apply/draft.h"
#include "schedules/rewrites/scatters/methods.h"
#include "schedules/text/spelling.h"

namespace tw::sched {
namespace {

std::vector<std::string> scatters_in(const ir::Program& program) {
  std::vector<std::string> names;
  for (const ir::Definition& func : program.definitions) {
    if (func.scatter) names.push_back(func.name);
  }
  return names;
}

/// The last scatter_by step on each Func.
std::map<std::string, const Step*> methods_given(const Steps& steps,
                                                 const std::vector<std::string>& scatters) {
  std::map<std::string, const Step*> given;
  for (const Step& step : steps) {
    if (!chooses_a_scatter_method(step)) continue;
    if (std::ranges::count(scatters, step.func) == 0) {
      refuse(step, step.func + " is not a Func with a scatter. " +
                       (scatters.empty() ? "Remove this step."
                                         : suggest(step.func, scatters, "scatters")));
    }
    given[step.func] = &step;
  }
  return given;
}

void check_method(const Step& step, const ir::Definition& func, const Target& target) {
  const ScatterMethod method = std::get<ScatterBy>(step.verb).method;
  if (method == ScatterMethod::direct && target.is_gpu() && !ir::has_distinct_positions(func)) {
    refuse(step,
           "two values may go to one position, and their stores would race. Use another "
           "method, or declare the positions with `distinct` in the algorithm.");
  }
  if (method == ScatterMethod::atomic && !target.is_gpu())
    refuse(step, "this method is for GPUs. On the CPU, use direct.");
  if (method == ScatterMethod::atomic && !scatters::suits_atomics(func)) {
    refuse(step,
           "atomics serve only assignments, minima, maxima, and sums and bitwise operations "
           "on integers. Any other result could change from run to run. Use sorted.");
  }
}

void rewrite_by(ScatterMethod method, ir::Program& program, const std::string& func,
                const Target& target) {
  switch (method) {
    case ScatterMethod::direct: return scatters::store_directly(program, func);
    case ScatterMethod::atomic: return scatters::merge_atomically(program, func);
    case ScatterMethod::sorted: return scatters::sort_by_place(program, func, target.is_gpu());
    case ScatterMethod::pairwise: return scatters::compare_pairs(program, func);
    case ScatterMethod::one_hot: return scatters::compare_with_places(program, func);
  }
}

}  // namespace

bool chooses_a_scatter_method(const Step& step) {
  return std::holds_alternative<ScatterBy>(step.verb);
}

Steps rewrite_scatters(ir::Program& program, const Target& target, const Steps& steps) {
  const std::vector<std::string> names = scatters_in(program);
  const std::map<std::string, const Step*> given = methods_given(steps, names);
  Steps used;
  for (const std::string& name : names) {
    ir::Definition& func = *std::ranges::find(program.definitions, name, &ir::Definition::name);
    const Step& step = used.emplace_back(
        given.contains(name)
            ? *given.at(name)
            : Step{name, ScatterBy{scatters::default_method(program, func, target)}, func.where});
    check_method(step, func, target);
    if (std::ranges::count(ir::extents_of(func.scatter->axes), ir::Index(0)) != 0) {
      func.scatter.reset();
    } else {
      rewrite_by(std::get<ScatterBy>(step.verb).method, program, name, target);
    }
  }
  if (!names.empty()) ir::drop_unread(program);
  return used;
}

ir::Program with_direct_scatters(ir::Program program, const Target& target, const Steps& steps) {
  const auto needs_a_method = [&](const ir::Definition& func) {
    return func.scatter && !is_direct(*func.scatter, target.is_gpu());
  };
  if (std::ranges::any_of(steps, chooses_a_scatter_method) ||
      std::ranges::any_of(program.definitions, needs_a_method)) {
    rewrite_scatters(program, target, steps);
  }
  return program;
}

}  // namespace tw::sched
