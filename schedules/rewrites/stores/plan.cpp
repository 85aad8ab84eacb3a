#include "schedules/rewrites/stores/plan.h"

#include <algorithm>

#include "schedules/rewrites/stores/overwriting.h"
#include "schedules/rewrites/stores/writes.h"
#include "schedules/rewrites/updates.h"

namespace tw::sched {

StorePlan plan_stores(ir::Program& program, bool on_gpu,
                      const std::set<std::string>& never_inlined) {
  StorePlan plan;
  update_scatters_directly(program);
  const IndexChecks checks = hoist_index_checks(program, never_inlined, plan);
  std::vector<std::string> scatters;
  for (const ir::Definition& func : program.definitions) {
    if (!func.scatter) continue;
    ir::expect(is_direct(*func.scatter, on_gpu), "the scatters that reach a back end are direct");
    scatters.push_back(func.name);
  }
  for (const std::string& scatter : scatters) split_off_writes(program, scatter, plan);
  const std::set<std::string> overwriting = overwrite_in_place(program, scatters, plan);
  for (const std::string& scatter : scatters) {
    if (!overwriting.contains(scatter)) split_off_initial(program, scatter, plan);
  }
  protect_inputs(program, checks, on_gpu, never_inlined, plan);
  plan.at_root.insert(plan.staying_at_root.begin(), plan.staying_at_root.end());
  return plan;
}

}  // namespace tw::sched
