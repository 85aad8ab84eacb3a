#include "autoscheduler/gpu/prologues.h"

#include <algorithm>

#include "autoscheduler/gpu/memory_bound/memory_bound.h"
#include "autoscheduler/gpu/products/contractions.h"
#include "autoscheduler/storage/uses.h"

namespace tw::autoscheduler::gpu {

std::vector<Candidate> tilings_with_prologue(const std::vector<FusionGroup>& kernels) {
  if (kernels.size() != 2 || std::ranges::any_of(kernels, has_contraction)) return {};
  const FusionGroup& prologue = kernels.front();
  const ir::Definition& vector = *prologue.members.front().work.definition;
  std::vector<Use> uses;
  for (const Member& member : kernels.back().members) {
    for (const ir::Read* read : reads_of(member.work.values, vector.name))
      uses.push_back({.reader = member.work.definition, .indices = read->indices});
  }
  if (!is_multiplied_vector(vector, uses)) return {};
  std::vector<Candidate> tilings = memory_bound_offers(kernels.back()).tilings;
  for (Candidate& tiling : tilings) {
    const sched::Step grid = *std::ranges::find_if(tiling.steps, [](const sched::Step& step) {
      return holds_alternative<sched::GpuBlocks>(step.verb);
    });
    const std::vector<std::string>& blocks = std::get<sched::GpuBlocks>(grid.verb).axes;
    const sched::ComputeAt site{grid.func, blocks.empty() ? "block" : blocks.back()};
    for (const Member& member : prologue.members)
      tiling.steps.push_back({member.work.definition->name, site});
  }
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
