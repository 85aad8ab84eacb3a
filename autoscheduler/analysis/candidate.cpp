#include "autoscheduler/analysis/candidate.h"

#include <algorithm>

namespace tw::autoscheduler {

void append(sched::Steps& steps, const sched::Steps& more) {
  steps.insert(steps.end(), more.begin(), more.end());
}

void append(Candidate& candidate, const Candidate& more) {
  append(candidate.steps, more.steps);
  candidate.predicted_seconds += more.predicted_seconds;
  candidate.register_pressure = std::max(candidate.register_pressure, more.register_pressure);
  std::vector<KernelTime>& times = candidate.kernel_times;
  times.insert(times.end(), more.kernel_times.begin(), more.kernel_times.end());
  if (!more.kernel_times.empty() || more.predicted_seconds == 0) return;
  std::vector<std::string>& funcs =
      times.emplace_back(KernelTime{{}, more.predicted_seconds}).funcs;
  for (const sched::Step& step : more.steps) {
    if (funcs.empty() || funcs.back() != step.func) funcs.push_back(step.func);
  }
}

sched::Steps joined(sched::Steps steps, const sched::Steps& more) {
  append(steps, more);
  return steps;
}

}  // namespace tw::autoscheduler
