#include "autoscheduler/partition/scan_plans.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/cpu/loops.h"
#include "autoscheduler/cpu/recurrence.h"
#include "autoscheduler/gpu/scans/single_kernel_scan.h"
#include "autoscheduler/partition/multi_launch_scan.h"
#include "schedules/analysis/recurrences.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::autoscheduler {
namespace {

using Names = std::vector<std::string>;
using sched::Steps;

constexpr std::size_t kMostPlans = 4;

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

/// Merges two scans into one, as for two stacked recurrences, if each time step of `second` reads
/// only the same time step of `first`, and no reduction lies between them.
std::optional<ir::Scan> chained(const ir::Program& program, const ir::Scan& first,
                                const ir::Scan& second) {
  std::set<std::string> later(first.funcs.begin(), first.funcs.end());
  for (const ir::Definition& func : program.definitions) {
    for (const std::string& read : ir::tensors_read(func)) {
      if (later.contains(read)) later.insert(func.name);
    }
  }
  std::set<std::string> needed(second.funcs.begin(), second.funcs.end());
  ir::Scan both{first.time, second.states};
  both.states.insert(both.states.end(), first.states.begin(), first.states.end());
  bool is_linked = false;
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    const bool is_own = first.has(func.name) || second.has(func.name);
    if (!is_own && !(needed.contains(func.name) && later.contains(func.name))) continue;
    if (!is_own && func.reduction) return std::nullopt;
    both.funcs.insert(both.funcs.begin(), func.name);
    for (const std::string& read : first.has(func.name) ? Names{} : ir::tensors_read(func)) {
      if (!later.contains(read)) continue;
      if (!ir::reads_in_step(func, *ir::find_definition(program, read), first.time)) return {};
      needed.insert(read);
      is_linked = true;
    }
  }
  return is_linked ? std::optional(both) : std::nullopt;
}

class ScanPlanner {
 public:
  ScanPlanner(const ir::Program& program, const sched::Target& target, std::string state)
      : program_(program),
        target_(target),
        state_(std::move(state)),
        carrier_(ir::carrier_of(program, state_).name) {}

  /// The ways to schedule this scan after `steps`, best first. The last is always legal.
  [[nodiscard]] std::vector<Steps> options(const Steps& steps) const {
    const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
    const ir::Definition* state = ir::find_definition(scheduled.program, state_);
    if (state == nullptr || !ir::is_state(*state))
      return {cpu::finish_recurrence(scheduled, carrier_, steps)};
    const ir::Scan scan = scan_of(scheduled, state_);
    const std::set<std::string> fixed = funcs_fixed_by(steps);
    const std::vector<std::string> open = open_funcs(scheduled, scan, steps);
    if (std::ranges::any_of(scan.funcs, [&](auto& func) { return fixed.contains(func); })) {
      if (!open.empty() || is_single_kernel(scheduled, scan))
        return {plain_steps(scheduled, scan, open)};
      const Steps keeping = gpu::keep_steps(scheduled, scan, steps, fixed);
      return {works(joined(steps, keeping), true) ? keeping : Steps{}};
    }
    std::vector<Steps> found;
    if (!target_.is_gpu() && sched::why_no_recurrence(scheduled.program, scan).empty()) {
      // The given steps may name the `_kept` Funcs that store a scan's per-step values. A
      // recurrence has none, so the combined steps must be checked.
      const Steps loop = cpu::recurrence_steps(scheduled, scan, fixed);
      if (cpu::is_accepted(program_, target_, joined(steps, loop))) return {loop};
    }
    if (target_.is_gpu()) {
      for (const Steps& plan : gpu::single_kernel_plans(scheduled, scan, fixed)) {
        if (works(joined(steps, plan), true)) found.push_back(plan);
      }
    }
    for (const Steps& plan : found.empty() ? step_plans(scheduled, scan) : std::vector<Steps>{}) {
      if (found.size() + 1 < kMostPlans && works(joined(steps, plan), false)) found.push_back(plan);
    }
    found.resize(std::min(found.size(), kMostPlans - 1));
    found.push_back(plain_steps(scheduled, scan, open));
    return found;
  }

  /// The steps of one kernel that runs this scan and the scans chained to it, or no steps if there
  /// is no such kernel.
  [[nodiscard]] Steps shared_kernel(const Steps& steps) const {
    const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
    const ir::Scan own = scan_of(scheduled, state_);
    ir::Scan all = own;
    for (const ir::Scan& next : ir::scans_of(scheduled.program)) {
      if (all.has(next.states.front())) continue;
      all = chained(scheduled.program, all, next).value_or(all);
    }
    const std::set<std::string> fixed = funcs_fixed_by(steps);
    if (all.states == own.states ||
        std::ranges::any_of(all.funcs, [&](auto& func) { return fixed.contains(func); })) {
      return {};
    }
    for (const Steps& plan : gpu::single_kernel_plans(scheduled, all, fixed)) {
      if (works(joined(steps, plan), true)) return plan;
    }
    return {};
  }

 private:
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
};

/// Combines the scans' options: the n-th plan takes the n-th option of each scan, or the last
/// option of a scan that has fewer.
std::vector<Steps> plans_from(const std::vector<ScanPlanner>& planners, const Steps& given) {
  std::vector<Steps> plans;
  for (bool has_more = true; has_more;) {
    has_more = false;
    Steps steps = given;
    for (const ScanPlanner& planner : planners) {
      const std::vector<Steps> options = planner.options(steps);
      has_more = has_more || plans.size() + 1 < options.size();
      append(steps, options[std::min(plans.size(), options.size() - 1)]);
    }
    plans.push_back(std::move(steps));
  }
  return plans;
}

}  // namespace

std::vector<Steps> scan_plans(const ir::Program& program, const sched::Target& target,
                              const Steps& given) {
  std::vector<ScanPlanner> planners;
  for (const ir::Scan& scan : ir::scans_of(program)) {
    planners.emplace_back(program, target, scan.states.front());
  }
  std::vector<Steps> plans = plans_from(planners, given);
  if (plans.front().size() == given.size()) return {};
  Steps shared = given;
  for (const ScanPlanner& planner : planners) {
    if (target.is_gpu() && planners.size() > 1) append(shared, planner.shared_kernel(shared));
  }
  if (shared.size() > given.size()) plans.insert(plans.begin(), plans_from(planners, shared)[0]);
  return plans;
}

}  // namespace tw::autoscheduler
