#include "autoscheduler/partition/scan_plans.h"

#include <algorithm>
#include <map>

#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/cpu/loops.h"
#include "autoscheduler/cpu/recurrence.h"
#include "autoscheduler/gpu/scans/launched_step.h"
#include "autoscheduler/gpu/scans/single_kernel_scan.h"
#include "autoscheduler/partition/multi_launch_scan.h"
#include "autoscheduler/partition/scan_homes.h"
#include "schedules/analysis/recurrences.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/multi_launch_scan.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

using Names = std::vector<std::string>;
using sched::Steps;
using Plans = std::vector<Candidate>;

constexpr std::size_t kMostPlans = 6;
/// No step that is launched takes fewer seconds, since each of its kernels must start and then
/// load.
constexpr double kShortestLaunchedStep = 2.5e-6;

bool is_single_kernel(const sched::Scheduled& scheduled, const ir::Scan& scan) {
  return scheduled.funcs.at(scan.states.front()).multi_launch_state.empty();
}

/// The Funcs of the scan that are at root and have no kernel yet.
std::vector<std::string> open_funcs(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                    const Steps& steps) {
  std::vector<std::string> open = sched::unscheduled(scheduled, steps);
  std::erase_if(open, [&](const std::string& func) { return !scan.has(func); });
  return open;
}

/// The scan that contains `state`, including the Funcs that schedule steps have added to it.
ir::Scan scan_of(const sched::Scheduled& scheduled, const std::string& state) {
  const std::vector<ir::Scan> scans = ir::scans_of(scheduled.program);
  return *std::ranges::find_if(scans, [&](const ir::Scan& scan) { return scan.has(state); });
}

/// What `steps` have decided. A Func that they only put at root may still share a scan's kernel,
/// unless it is part of the step, which then takes a launch each time.
gpu::Pins pins_of(const sched::Scheduled& scheduled, const ir::Scan& scan, Steps steps) {
  gpu::Pins pins;
  std::erase_if(steps, [&](const sched::Step& step) {
    const ir::Definition* func = ir::find_definition(scheduled.program, step.func);
    const bool stores = scheduled.target.is_gpu() && func != nullptr &&
                        std::holds_alternative<sched::ComputeRoot>(step.verb) &&
                        (!scan.has(step.func) || ir::is_state(*func));
    if (stores) pins.stored.insert(step.func);
    return stores;
  });
  pins.fixed = funcs_fixed_by(steps);
  return pins;
}

/// Stores the concatenations that a reduction of `scan` reads alike at every step, such as the
/// weights of both directions of a layer. Inlined, all their parts would be loaded for each
/// element.
Steps storing_operands(const sched::Scheduled& scheduled, const ir::Scan& scan,
                       const gpu::Pins& pins) {
  std::set<std::string> operands;
  for (const std::string& name : scan.funcs) {
    const ir::Definition& reader = *ir::find_definition(scheduled.program, name);
    for (const std::string& read : ir::tensors_read(reader)) {
      const ir::Definition* func = ir::find_definition(scheduled.program, read);
      if (reader.reduction && func != nullptr && !scan.has(read) && !pins.fixed.contains(read) &&
          scheduled.funcs.at(read).placement == sched::Placement::inlined && is_view(*func) &&
          ir::tensors_read(*func).size() > 1 && !ir::dimension_of(*func, scan.time)) {
        operands.insert(read);
      }
    }
  }
  Steps steps;
  for (const std::string& operand : operands) steps.push_back({operand, sched::ComputeRoot{}});
  return steps;
}

class ScanPlanner {
 public:
  ScanPlanner(const ir::Program& program, const sched::Target& target, std::string state,
              Pricer& pricer)
      : program_(program),
        target_(target),
        state_(std::move(state)),
        carrier_(ir::carrier_of(program, state_).name),
        pricer_(pricer) {}

  /// The ways to schedule this scan after `steps`, best first. The last is always legal.
  const Plans& options(const Steps& steps) {
    const auto [entry, is_new] = known_.try_emplace(sched::to_string(steps));
    if (is_new) entry->second = find_options(steps);
    return entry->second;
  }

  /// The best kernel that runs this scan and the scans chained to it, or no steps if there is no
  /// such kernel.
  [[nodiscard]] Candidate shared_kernel(const Steps& steps) const {
    const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
    const ir::Scan own = scan_of(scheduled, state_);
    const ir::Scan all = with_chained_scans(scheduled.program, own);
    const gpu::Pins pins = pins_of(scheduled, all, steps);
    if (all.states == own.states || is_begun(all, pins)) return {};
    const Plans plans = single_kernels(scheduled, all, steps, pins);
    return plans.empty() ? Candidate{} : plans.front();
  }

 private:
  static bool is_begun(const ir::Scan& scan, const gpu::Pins& pins) {
    return std::ranges::any_of(scan.funcs, [&](auto& func) { return pins.fixed.contains(func); });
  }

  [[nodiscard]] Plans find_options(const Steps& steps) const {
    const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
    const ir::Definition* state = ir::find_definition(scheduled.program, state_);
    if (state == nullptr || !ir::is_state(*state))
      return {{cpu::finish_recurrence(scheduled, carrier_, steps)}};
    const ir::Scan scan = scan_of(scheduled, state_);
    const gpu::Pins pins = pins_of(scheduled, scan, steps);
    const std::vector<std::string> open = open_funcs(scheduled, scan, steps);
    if (is_begun(scan, pins)) {
      if (!open.empty() || is_single_kernel(scheduled, scan))
        return {{plain_steps(scheduled, scan, open)}};
      const Steps keeping = gpu::keep_steps(scheduled, scan, steps, funcs_fixed_by(steps));
      return {{works(joined(steps, keeping), true) ? keeping : Steps{}}};
    }
    if (!target_.is_gpu() && sched::why_no_recurrence(scheduled.program, scan).empty()) {
      // The given steps may name the `_kept` Funcs that store a scan's per-step values. A
      // recurrence has none, so the combined steps must be checked.
      const Steps loop = cpu::recurrence_steps(scheduled, scan, pins.fixed);
      if (cpu::is_accepted(program_, target_, joined(steps, loop))) return {{loop}};
    }
    if (const Steps storing = storing_operands(scheduled, scan, pins); !storing.empty()) {
      Plans plans = find_options(joined(steps, storing));
      for (Candidate& plan : plans) plan.steps = joined(storing, plan.steps);
      return plans;
    }
    Plans found = target_.is_gpu() ? single_kernels(scheduled, scan, steps, pins) : Plans{};
    if (found.empty() || may_lose_to_launches(scheduled, scan, found.front())) {
      std::ranges::move(multiple_launches(scheduled, scan, steps, pins), std::back_inserter(found));
      if (target_.is_gpu()) std::ranges::stable_sort(found, {}, &Candidate::predicted_seconds);
    }
    found.resize(std::min(found.size(), kMostPlans - 1));
    found.push_back({plain_steps(scheduled, scan, open),
                     found.empty() ? 0 : 4 * found.back().predicted_seconds});
    return found;
  }

  /// The priced single-kernel schedules, best first. The scan's neighbours are left unfused only if
  /// no fused kernel can be lowered.
  [[nodiscard]] Plans single_kernels(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                     const Steps& steps, const gpu::Pins& pins) const {
    for (const bool fuses : {true, false}) {
      Plans proposals = gpu::single_kernel_plans(scheduled, scan, pins, fuses);
      std::erase_if(proposals, [&](auto& plan) { return !works(joined(steps, plan.steps), true); });
      if (Plans plans = pricer_.shortlist(steps, proposals, proposals.size()); !plans.empty())
        return plans;
    }
    return {};
  }

  /// Whether a launch for each step is worth planning beside `best`. Launches gain only where a
  /// reduction can use more multiprocessors, or the tensor cores.
  static bool may_lose_to_launches(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                   const Candidate& best) {
    const auto reduces = [&](const std::string& name) {
      const ir::Definition& func = *ir::find_definition(scheduled.program, name);
      return func.reduction && !ir::is_state(func);
    };
    return std::ranges::any_of(scan.funcs, reduces) &&
           best.predicted_seconds >
               kShortestLaunchedStep * number(typical(scheduled.program, scan.time.extent()));
  }

  [[nodiscard]] Plans multiple_launches(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                        const Steps& steps, const gpu::Pins& pins) const {
    Plans found;
    for (Candidate& plan : step_plans(scheduled, scan)) {
      if (found.size() + 1 < kMostPlans && works(joined(steps, plan.steps), false))
        found.push_back(std::move(plan));
    }
    const auto kernel =
        target_.is_gpu() ? gpu::scan_kernel(scheduled, scan, pins, true) : std::nullopt;
    for (const Steps& plan :
         kernel ? gpu::launched_steps(scheduled, *kernel) : std::vector<Steps>{}) {
      if (!works(joined(steps, plan), false)) continue;
      if (auto priced =
              priced_repeat(sched::apply(program_, target_, joined(steps, plan)), state_, plan))
        found.push_back(*priced);
    }
    return found;
  }

  [[nodiscard]] bool works(const Steps& steps, bool single_kernel) const {
    try {
      const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
      const ir::Scan scan = scan_of(scheduled, state_);
      if (is_single_kernel(scheduled, scan) != single_kernel) return false;
      if (!open_funcs(scheduled, scan, steps).empty()) return false;
      (void)sched::with_repeats(scheduled);
      return true;
    } catch (const ScheduleError&) {
      return false;
    }
  }

  const ir::Program& program_;
  const sched::Target& target_;
  std::string state_;
  std::string carrier_;
  Pricer& pricer_;
  std::map<std::string, Plans> known_;  ///< By the text of the earlier steps.
};

/// Combines the scans' options: the n-th plan takes the n-th option of each scan, or the last
/// option of a scan that has fewer.
Plans plans_from(std::vector<ScanPlanner>& planners, const Candidate& given) {
  Plans plans;
  for (bool has_more = true; has_more;) {
    has_more = false;
    Candidate plan = given;
    for (ScanPlanner& planner : planners) {
      const Plans& options = planner.options(plan.steps);
      has_more = has_more || plans.size() + 1 < options.size();
      append(plan, options[std::min(plans.size(), options.size() - 1)]);
    }
    plans.push_back(std::move(plan));
  }
  return plans;
}

}  // namespace

std::vector<Candidate> scan_plans(const ir::Program& program, const sched::Target& target,
                                  const Steps& given, const tile::ForEach& for_each) {
  Pricer pricer(program, target, for_each);
  std::vector<ScanPlanner> planners;
  for (const ir::Scan& scan : ir::scans_of(program)) {
    planners.emplace_back(program, target, scan.states.front(), pricer);
  }
  Plans plans = plans_from(planners, {given});
  if (plans.front().steps.size() == given.size()) return {};
  Candidate shared{given};
  for (const ScanPlanner& planner : planners) {
    if (target.is_gpu() && planners.size() > 1) append(shared, planner.shared_kernel(shared.steps));
  }
  if (shared.steps.size() > given.size())
    plans.insert(plans.begin(), plans_from(planners, shared)[0]);
  return plans;
}

}  // namespace tw::autoscheduler
