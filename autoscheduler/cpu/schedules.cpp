#include "autoscheduler/cpu/schedules.h"

#include <algorithm>

#include "autoscheduler/cpu/chains.h"
#include "autoscheduler/cpu/contraction.h"
#include "autoscheduler/cpu/fusion.h"
#include "autoscheduler/cpu/memory_bound.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler {
namespace {

constexpr std::size_t kMostCandidates = 12;

/// The Funcs that the `repack` steps make. The copies stay at root, and the weights inlined.
std::set<std::string> funcs_of_repacks(const ir::Program& program, const sched::Target& target,
                                       sched::Steps steps) {
  std::erase_if(steps, [&](const sched::Step& step) {
    return !holds_alternative<sched::Repack>(step.verb) || !ir::find_definition(program, step.func);
  });
  std::set<std::string> made;
  if (steps.empty()) return made;
  const sched::Scheduled before = sched::apply(program, target, {});
  for (const auto& [name, func] : sched::apply(program, target, steps).funcs) {
    if (!before.funcs.contains(name)) made.insert(name);
  }
  return made;
}

/// Groups the Funcs into kernels and adds their loops. The n-th candidate takes the n-th best loop
/// nest of each kernel, or the best of a kernel that has fewer.
std::vector<Candidate> with_loops(const ir::Program& program, const sched::Target& target,
                                  sched::Steps steps, const std::set<std::string>& fixed) {
  const sched::Scheduled scheduled = sched::apply(program, target, steps);
  const std::vector<FusionGroup> kernels = fusion_groups_of(
      scheduled, sched::unscheduled(scheduled, steps), fixed, cpu::is_worth_fusing);
  // A Func that has been fused into a kernel gets compute_at, so its compute_root step is dropped.
  for (const FusionGroup& kernel : kernels) {
    for (std::size_t i = 1; i < kernel.members.size(); ++i) {
      std::erase_if(steps, [&](const sched::Step& step) {
        return step.func == kernel.members[i].work.definition->name &&
               std::holds_alternative<sched::ComputeRoot>(step.verb);
      });
    }
  }
  std::vector<std::vector<Candidate>> options;
  std::size_t count = 1;
  for (const FusionGroup& kernel : kernels) {
    std::vector<Candidate> loops = cpu::memory_bound_loops(kernel);
    for (Candidate& more : cpu::contraction_loops(kernel)) loops.push_back(std::move(more));
    std::ranges::stable_sort(loops, {}, &Candidate::predicted_seconds);
    count = std::max(count, std::min(loops.size(), kMostCandidates));
    options.push_back(std::move(loops));
  }
  std::vector<Candidate> candidates(count, {std::move(steps)});
  for (std::size_t n = 0; n < count; ++n) {
    for (const std::vector<Candidate>& loops : options) {
      append(candidates[n], loops[n < loops.size() ? n : 0]);
    }
  }
  return candidates;
}

}  // namespace

std::vector<Candidate> cpu_schedules(const ir::Program& program, const sched::Target& target,
                                     const sched::Steps& given) {
  try {
    sched::Steps steps = given;
    append(steps, cpu::fuse_chains(sched::apply(program, target, steps), funcs_fixed_by(given)));
    std::set<std::string> fixed = funcs_fixed_by(steps);
    append(steps, cpu::repack_weights(sched::apply(program, target, steps), fixed));
    fixed.merge(funcs_of_repacks(program, target, steps));
    append(steps, cpu::split_lone_reductions(sched::apply(program, target, steps), fixed));
    append(steps, cpu::store_reused_funcs(sched::apply(program, target, steps), fixed));
    std::vector<Candidate> candidates = with_loops(program, target, steps, fixed);
    // The candidates differ only in their tiling, so checking one for legality checks them all.
    (void)sched::apply(program, target, candidates[0].steps);
    return candidates;
  } catch (const ScheduleError&) {
    if (given.empty()) throw;
    // The added steps conflict with the user's, so the user's steps, which are legal, are used
    // alone.
    return {{given}};
  }
}

}  // namespace tw::autoscheduler
