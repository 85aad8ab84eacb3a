#include "schedules/rewrites/rolling/rolling.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/gathers.h"
#include "schedules/rewrites/rolling/producers.h"

namespace tw::sched {

std::optional<Rollable> rollable(const ir::Program& program, const std::string& func,
                                 const std::vector<std::string>& in_loop) {
  const ir::Definition* leader = ir::find_definition(program, func);
  if (leader == nullptr || !ir::reduces_axes(*leader)) return std::nullopt;
  rolling::Freedom freedom{.may_join = [](const std::string& /*name*/) { return true; },
                           .in_loop = in_loop};
  if (in_loop.empty() && rolling::members_of(program, *leader, freedom).empty())
    return std::nullopt;
  const std::set<std::string> kept = funcs_that_check_gathers(program);
  freedom.is_inlined = [&](const std::string& name) {
    return rolling::is_map(*ir::find_definition(program, name)) && !kept.contains(name) &&
           (ir::find_output(program, name) == nullptr ||
            rolling::sum_behind_output(program, name, *leader) != nullptr);
  };
  // A matmul is worth a rounding at another scale. For any other sum, only the user may choose
  // that.
  freedom.may_move_roundings = ir::as(leader->values.front(), ir::Op::mul) != nullptr;
  rolling::Names names(program);
  rolling::Group group;
  try {
    group = rolling::group_of(program, *leader, freedom, names);
  } catch (const rolling::NoRule&) {
    return std::nullopt;
  }
  Rollable found{
      .axes = leader->reduction->axes,
      .producers = rolling::producers_of(program, rolling::readers_in(program), group, func),
      .repairs = group.running.back().follows >= 0};
  for (const rolling::Result& result : group.results) {
    if (result.func != func && found.positions.emplace(result.func, result.at).second) {
      found.joined.push_back(result.func);
    }
  }
  for (const rolling::Running& running : group.running) {
    const ir::Expr term = ir::inline_reads(program, running.func.values[0], freedom.is_inlined);
    for (const std::string& name : in_loop) {
      for (const ir::Expr& read : ir::reads_of(term, name))
        found.positions[name] = ir::indices_of(read);
    }
  }
  return found;
}

}  // namespace tw::sched
