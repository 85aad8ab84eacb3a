#include "autoscheduler/candidates.h"

#include <fmt/core.h>

#include <algorithm>

#include "autoscheduler/cpu_schedule.h"
#include "schedules/apply.h"

namespace tw::autoscheduler {
namespace {

// Each target's proposals have the signature of `candidates`, and come in any order.
std::vector<Candidate> proposals(const ir::Program& program, const sched::Target& target,
                                 const sched::Steps& given) {
  if (!target.is_gpu()) return cpu_schedules(program, target, given);
  throw ScheduleError(fmt::format("{} needs a schedule for {} that puts every Func in a kernel.",
                                  program.name, target.architecture));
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
