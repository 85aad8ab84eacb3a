#include "autoscheduler/partition/candidates.h"

#include <algorithm>

#include "autoscheduler/cpu/schedules.h"
#include "autoscheduler/gpu/by_hand.h"
#include "autoscheduler/gpu/schedules.h"
#include "autoscheduler/partition/parts.h"
#include "autoscheduler/partition/scan_plans.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler {

bool is_complete(const sched::Scheduled& scheduled, const sched::Steps& steps) {
  return sched::unscheduled(scheduled, steps).empty() &&
         (!scheduled.target.is_gpu() || gpu::open_sums(scheduled).empty());
}

std::vector<Candidate> candidates(const ir::Program& program, const sched::Target& target,
                                  const sched::Steps& given, const tile::ForEach& for_each) {
  if (const std::vector<Candidate> plans = scan_plans(program, target, given, for_each);
      !plans.empty()) {
    std::vector<Candidate> found;
    for (const Candidate& plan : plans) {
      for (Candidate& rest : candidates(
               program, target, with_storage_chosen(program, target, plan.steps), for_each)) {
        rest.predicted_seconds += plan.predicted_seconds;
        rest.register_pressure = std::max(rest.register_pressure, plan.register_pressure);
        rest.kernel_times.insert(rest.kernel_times.end(), plan.kernel_times.begin(),
                                 plan.kernel_times.end());
        found.push_back(std::move(rest));
      }
    }
    return found;
  }
  if (is_complete(sched::apply(program, target, given), given)) return {{given}};
  if (target.is_gpu()) return gpu_schedules(program, target, given, for_each);
  std::vector<Candidate> found = cpu_schedules(program, target, given);
  std::ranges::stable_sort(found, {}, &Candidate::predicted_seconds);
  return found;
}

}  // namespace tw::autoscheduler
