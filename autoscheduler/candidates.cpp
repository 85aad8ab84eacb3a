#include "autoscheduler/candidates.h"

#include <algorithm>

#include "autoscheduler/cpu/schedules.h"
#include "autoscheduler/gpu/schedules.h"
#include "schedules/apply.h"

namespace tw::autoscheduler {
namespace {

// Each target's proposals have the signature of `candidates`, and come in any order.
std::vector<Candidate> proposals(const ir::Program& program, const sched::Target& target,
                                 const sched::Steps& given) {
  return (target.is_gpu() ? gpu_schedules : cpu_schedules)(program, target, given);
}

}  // namespace

std::vector<Candidate> candidates(const ir::Program& program, const sched::Target& target,
                                  const sched::Steps& given) {
  if (sched::unscheduled(sched::apply(program, target, given), given).empty()) return {{given}};
  std::vector<Candidate> found = proposals(program, target, given);
  ir::expect(!found.empty(), "every program has a schedule");
  std::ranges::stable_sort(found, {}, &Candidate::predicted_seconds);
  return found;
}

}  // namespace tw::autoscheduler
