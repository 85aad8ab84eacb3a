#include "autoscheduler/cost/pricing.h"

#include <algorithm>
#include <set>

#include "autoscheduler/cost/model.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"
#include "schedules/tile/passes/pass_list.h"

namespace tw::autoscheduler {

Usage usage_of(const sched::Scheduled& scheduled, const ir::Definition& root) {
  tile::Kernel kernel = tile::lower_one(scheduled, root);
  tile::run_passes(kernel);
  return usage_of(kernel, scheduled.program.typical_sizes);
}

std::vector<Usage> usages_of(const sched::Scheduled& scheduled, const sched::Steps& steps) {
  std::set<std::string> roots;
  for (const sched::Step& step : steps) {
    const auto func = scheduled.funcs.find(step.func);
    if (func != scheduled.funcs.end() && func->second.placement != sched::Placement::inlined) {
      roots.insert(sched::kernel_of(scheduled, step.func));
      if (func->second.chaining) roots.insert(func->second.chaining->totals);
    }
  }
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  std::vector<Usage> usages;
  for (const ir::Definition& root : scheduled.program.definitions) {
    if (!roots.contains(root.name) || !sched::has_blocks(scheduled.funcs.at(root.name))) continue;
    const Usage usage = usage_of(scheduled, root);
    if (!prepared.contains(root.name)) usages.push_back(usage);
  }
  return usages;
}

Candidate priced(const ir::Program& program, const sched::Target& target,
                 const sched::Steps& before, const sched::Steps& steps) {
  const sched::Gpu gpu = with_fastest_memory(target.gpu);
  Candidate candidate{steps};
  for (const Usage& usage :
       usages_of(sched::apply(program, target, joined(before, steps)), steps)) {
    candidate.predicted_seconds += seconds_of(usage, gpu, constants_for(gpu));
    candidate.register_pressure = std::max(candidate.register_pressure, usage.register_pressure());
  }
  return candidate;
}

void in_turn(std::size_t count, const std::function<void(std::size_t)>& run) {
  for (std::size_t n = 0; n < count; ++n) run(n);
}

std::vector<Candidate> Pricer::shortlist(const sched::Steps& before,
                                         std::vector<Candidate> proposals, std::size_t most) {
  // A kernel that should take less than this is bound by its launch, however it is tiled.
  constexpr double kTinySeconds = 2e-7;
  constexpr std::size_t kMostForTiny = 6;
  std::ranges::stable_sort(proposals, {}, &Candidate::predicted_seconds);
  if (!proposals.empty() && proposals.front().predicted_seconds < kTinySeconds) {
    most = std::min(most, kMostForTiny);
  }
  const std::string prefix = sched::to_string(before);
  std::vector<Candidate> found;
  for (auto next = proposals.begin(); next != proposals.end() && found.size() < most;) {
    std::vector<const std::optional<Candidate>*> batch;
    std::vector<std::pair<const sched::Steps*, std::optional<Candidate>*>> unknown;
    for (; next != proposals.end() && found.size() + batch.size() < most; ++next) {
      const auto [entry, is_new] = known_.try_emplace(prefix + sched::to_string(next->steps));
      batch.push_back(&entry->second);
      if (is_new) unknown.emplace_back(&next->steps, &entry->second);
    }
    for_each_(unknown.size(), [&](std::size_t n) {
      try {
        *unknown[n].second = priced(program_, target_, before, *unknown[n].first);
      } catch (const ScheduleError&) {
        unknown[n].second->reset();
      }
    });
    for (const std::optional<Candidate>* candidate : batch) {
      if (*candidate) found.push_back(**candidate);
    }
  }
  std::ranges::stable_sort(found, {}, &Candidate::predicted_seconds);
  return found;
}

}  // namespace tw::autoscheduler
