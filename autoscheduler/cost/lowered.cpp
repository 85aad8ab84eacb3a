#include "autoscheduler/cost/lowered.h"

#include <set>

#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/tile/lower/lower.h"
#include "schedules/tile/passes/pass_list.h"

namespace tw::autoscheduler {

std::vector<Usage> usages_of(const sched::Scheduled& scheduled, const sched::Steps& steps) {
  std::set<std::string> roots;
  for (const sched::Step& step : steps) {
    const auto func = scheduled.funcs.find(step.func);
    if (func != scheduled.funcs.end() && func->second.placement != sched::Placement::inlined) {
      roots.insert(sched::kernel_of(scheduled, step.func));
    }
  }
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  std::vector<Usage> usages;
  for (const ir::Definition& root : scheduled.program.definitions) {
    if (!roots.contains(root.name) || !sched::has_blocks(scheduled.funcs.at(root.name))) continue;
    tile::Kernel kernel = tile::lower_one(scheduled, root);
    tile::run_passes(kernel);
    if (!prepared.contains(root.name)) {
      usages.push_back(usage_of(kernel, scheduled.program.typical_sizes));
    }
  }
  return usages;
}

}  // namespace tw::autoscheduler
