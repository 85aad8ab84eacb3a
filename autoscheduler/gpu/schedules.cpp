#include "autoscheduler/gpu/schedules.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/gpu/contractions.h"
#include "autoscheduler/gpu/streams.h"
#include "autoscheduler/gpu/windows.h"
#include "schedules/apply.h"
#include "schedules/tile/walk.h"

namespace tw::autoscheduler {
namespace {

using namespace gpu;
using tile::append;
using tile::joined;
using Funcs = std::set<std::string>;

constexpr std::size_t kMostCandidates = 32;
constexpr std::int64_t kPlainMatrixTile = 64;

bool is_marked(const sched::Leaf& leaf) {
  return leaf.unrolled || leaf.vector_width != 0 || leaf.threads != 0 || leaf.warps != 0 ||
         leaf.cluster != 0;
}

bool is_worth_fusing(const Kernel& /*before*/, const Kernel& after) {
  if (!has_contraction(after)) return can_stream(after);
  // Whole rows may be too wide for this GPU's shared memory.
  return can_tile_contractions(after) && !contraction_offers(after).tilings.empty();
}

/// The n-th candidate has the n-th best option of every kernel that has so many.
std::vector<Candidate> side_by_side(const std::vector<std::vector<Candidate>>& kernels) {
  std::size_t count = 1;
  for (const std::vector<Candidate>& options : kernels) count = std::max(count, options.size());
  std::vector<Candidate> candidates(count);
  for (std::size_t n = 0; n < count; ++n) {
    for (const std::vector<Candidate>& options : kernels) {
      const Candidate& chosen = options[n % options.size()];
      append(candidates[n].steps, chosen.steps);
      candidates[n].predicted_seconds += chosen.predicted_seconds;
    }
  }
  return candidates;
}

/// Makes a kernel of a Func whose axes the user has begun to reshape: the loops that they made
/// become its blocks, or else all of its kept axes do. Tensor cores need a tile of the last two.
sched::Steps finish_by_hand(const sched::Scheduled& scheduled, const std::string& func) {
  std::vector<std::string> loops;
  std::vector<std::string> plain;
  for (const sched::Leaf& leaf : scheduled.funcs.at(func).leaves) {
    if (leaf.reduces || is_marked(leaf)) continue;
    const bool is_inner = leaf.name.ends_with(".inner");
    if (leaf.kind == sched::Leaf::Kind::loop || !is_inner) plain.push_back(leaf.name);
    if (leaf.kind == sched::Leaf::Kind::loop) loops = plain;
  }
  if (!loops.empty()) return {{func, sched::GpuBlocks{loops}}};
  sched::Steps steps;
  if (scheduled.funcs.at(func).tensorization) {
    for (std::string& axis : plain | std::views::reverse | std::views::take(2)) {
      steps.insert(steps.begin(), {func, sched::Split{axis, kPlainMatrixTile}});
      axis = sched::outer_of(axis);
    }
  }
  steps.push_back({func, sched::GpuBlocks{plain}});
  return steps;
}

/// The Funcs whose place the user has settled. Steps that only rewrite a reduction settle nothing.
Funcs settled_by(const sched::Scheduled& scheduled, sched::Steps given) {
  std::erase_if(given, [&](const sched::Step& step) {
    const auto schedule = scheduled.funcs.find(step.func);
    if (schedule == scheduled.funcs.end()) return false;
    const std::vector<sched::AxisRelation>& relations = schedule->second.relations;
    const auto is_fused_row = [&](const sched::Leaf& leaf) {
      const auto* fuse = std::get_if<sched::AxisFuse>(&relations.front());
      return leaf.reduces && fuse != nullptr && fuse->fused == leaf.name;
    };
    const auto* stage = std::get_if<sched::Stage>(&step.verb);
    const bool rewrites = std::holds_alternative<sched::Fuse>(step.verb) ||
                          std::holds_alternative<sched::Split>(step.verb) ||
                          std::holds_alternative<sched::Reorder>(step.verb) ||
                          std::holds_alternative<sched::Rfactor>(step.verb) ||
                          (stage != nullptr && stage->axis == sched::kRoot);
    return rewrites &&
           (relations.empty() ||
            (relations.size() == 1 && std::ranges::any_of(schedule->second.leaves, is_fused_row)));
  });
  return funcs_fixed_by(given);
}

class Search {
 public:
  Search(const ir::Program& program, const sched::Target& target, Funcs fixed)
      : program_(program), target_(target), fixed_(std::move(fixed)) {}

  /// Steps to follow `steps`, which put all open Funcs but `others` in kernels.
  std::vector<Candidate> complete(const sched::Steps& steps, const Funcs& others,
                                  bool may_rewrite) {
    const sched::Scheduled scheduled = sched::apply(program_, target_, steps);
    std::vector<std::string> open = sched::unscheduled(scheduled, steps);
    const Funcs all(open.begin(), open.end());
    std::erase_if(open, [&](const std::string& func) { return others.contains(func); });
    std::vector<std::vector<Candidate>> options;
    Funcs planned;
    // A kernel that is finished by hand takes in no producers: they get kernels of their own.
    std::vector<std::string> untouched = open;
    std::erase_if(untouched, [&](const std::string& func) { return is_reshaped(scheduled, func); });
    for (const Kernel& kernel : kernels_of(scheduled, untouched, fixed_, is_worth_fusing)) {
      Funcs rest = all;
      for (const Member& member : kernel.members) {
        rest.erase(member.work.definition->name);
        planned.insert(member.work.definition->name);
      }
      options.push_back(options_for(kernel, steps, rest, may_rewrite));
    }
    for (const std::string& func : open) {
      if (!planned.contains(func)) options.push_back({{finish_by_hand(scheduled, func)}});
    }
    return side_by_side(options);
  }

 private:
  [[nodiscard]] bool is_reshaped(const sched::Scheduled& scheduled, const std::string& func) const {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func);
    return fixed_.contains(func) &&
           (!schedule.relations.empty() || !schedule.stagings.empty() || schedule.tensorization ||
            schedule.specialization || schedule.persistence ||
            std::ranges::any_of(schedule.leaves, is_marked));
  }

  std::vector<Candidate> options_for(const Kernel& kernel, const sched::Steps& steps,
                                     const Funcs& others, bool may_rewrite) {
    Offers offers;
    if (has_contraction(kernel)) offers = contraction_offers(kernel);
    if (offers.tilings.empty()) offers = stream_offers(kernel);
    std::vector<Candidate> options = joined(offers.tilings, window_tilings(kernel));
    for (const sched::Steps& rewrite :
         may_rewrite ? offers.rewrites : std::vector<sched::Steps>{}) {
      try {
        for (const Candidate& rest : complete(joined(steps, rewrite), others, false)) {
          options.push_back({joined(rewrite, rest.steps), rest.predicted_seconds});
        }
      } catch (const ScheduleError&) {
        continue;  // The rewrite does not apply to this Func.
      }
    }
    std::ranges::stable_sort(options, {}, &Candidate::predicted_seconds);
    options.resize(std::min(options.size(), kMostCandidates));
    return options;
  }

  const ir::Program& program_;
  const sched::Target& target_;
  Funcs fixed_;
};

}  // namespace

std::vector<Candidate> gpu_schedules(const ir::Program& program, const sched::Target& target,
                                     const sched::Steps& given) {
  std::vector<Candidate> candidates =
      Search(program, target, settled_by(sched::apply(program, target, given), given))
          .complete(given, {}, true);
  for (Candidate& candidate : candidates) candidate.steps = joined(given, candidate.steps);
  return candidates;
}

}  // namespace tw::autoscheduler
