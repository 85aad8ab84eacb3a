#include "generators/tuner/distinct_part.h"

#include <algorithm>
#include <map>
#include <set>

#include "generators/driver/for_each.h"
#include "generators/driver/machine.h"
#include "generators/driver/recorded.h"
#include "schedules/text/text.h"

namespace tw::tuner {
namespace {

constexpr double kShortestCall = 1e-6;
constexpr double kWeightOfARival = 0.25;

// Keeps one target of each architecture, preferring a target that this machine can run. Targets
// such as "sm_86" and "emulate:sm_86" share one section of a schedule, so only one can be tuned.
std::vector<sched::Target> one_for_each_architecture(std::vector<sched::Target> targets) {
  std::ranges::stable_partition(targets, driver::runs_here);
  std::set<std::string> seen;
  std::erase_if(targets,
                [&](const auto& target) { return !seen.insert(target.architecture).second; });
  return targets;
}

void add_kernel(Workload& workload, const autoscheduler::Part& part, const DistinctPart::Use& use) {
  if (part.is_prepared) return;
  const driver::Task& whole = workload.wholes[use.whole].task;
  const autoscheduler::Record blank = driver::blank_record(whole, part);
  auto kernel = std::ranges::find_if(workload.kernels, [&](const DistinctPart& it) {
    return it.blank.content == blank.content && it.blank.target == blank.target;
  });
  if (kernel == workload.kernels.end()) {
    const driver::Task task = task_of(whole, part);
    kernel = workload.kernels.insert(kernel, {task, part, driver::title_of(task), blank});
  }
  kernel->uses.push_back(use);
}

void add_kernels(Workload& workload, int jobs) {
  for (std::size_t n = 0; n < workload.wholes.size(); ++n) {
    const autoscheduler::Division& division = workload.wholes[n].division;
    for (const auto& part : division.parts) add_kernel(workload, part, {n, part.uses.size()});
    for (const auto& part : division.rivals)
      add_kernel(workload, part, {n, part.uses.size(), true});
  }
  driver::for_each_in_parallel(workload.kernels.size(), jobs, [&](std::size_t n) {
    if (workload.kernels[n].candidates.empty()) rank_candidates(workload.kernels[n]);
  });
}

}  // namespace

Workload workload_of(const std::vector<driver::Job>& jobs,
                     const std::vector<autoscheduler::Record>& records,
                     const driver::Options& options) {
  Workload workload;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    for (const driver::Task& task :
         driver::tasks_of(jobs[job], one_for_each_architecture(options.targets), options.jobs)) {
      workload.wholes.push_back({job, task, driver::division_of(task, records, options.jobs)});
    }
  }
  add_kernels(workload, options.jobs);
  return workload;
}

void divide_again(Workload& workload, const std::vector<autoscheduler::Record>& records, int jobs) {
  for (Whole& whole : workload.wholes) {
    if (!whole.division.rivals.empty()) whole.division = division_of(whole.task, records, jobs);
  }
  for (DistinctPart& kernel : workload.kernels) kernel.uses.clear();
  add_kernels(workload, jobs);
  std::erase_if(workload.kernels, [](const DistinctPart& kernel) { return kernel.uses.empty(); });
}

void rank_candidates(DistinctPart& kernel) {
  for (const auto& candidate : driver::candidates_of(kernel.part, kernel.task.target)) {
    kernel.candidates.push_back(sched::to_string(candidate.steps));
    kernel.predicted.push_back(candidate.predicted_seconds);
  }
}

std::vector<double> shares_of(const std::vector<const DistinctPart*>& kernels,
                              const std::vector<double>& seconds) {
  const auto time_of = [&](std::size_t kernel, const DistinctPart::Use& use) {
    return static_cast<double>(use.count) * std::max(seconds[kernel], kShortestCall) *
           (use.is_rival ? kWeightOfARival : 1);
  };
  std::map<std::size_t, double> totals;
  for (std::size_t n = 0; n < kernels.size(); ++n) {
    for (const DistinctPart::Use& use : kernels[n]->uses) totals[use.whole] += time_of(n, use);
  }
  std::vector<double> shares(kernels.size());
  for (std::size_t n = 0; n < kernels.size(); ++n) {
    for (const DistinctPart::Use& use : kernels[n]->uses) {
      shares[n] += time_of(n, use) / totals[use.whole] / static_cast<double>(totals.size());
    }
  }
  return shares;
}

}  // namespace tw::tuner
