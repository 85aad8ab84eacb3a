#include "autoscheduler/gpu/scans/launched_step.h"

#include <algorithm>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/gpu/scans/held_matrices.h"
#include "schedules/tile/lower/contraction.h"

namespace tw::autoscheduler::gpu {
namespace {

struct StepTiling {
  std::int64_t lanes = 1;
  std::int64_t units = 1;
  bool tensorizes = false;
};

/// Whether every member is a matrix applied to the previous states, or maps such results.
bool has_one_level(const ScanKernel& kernel, const ScanMember& owner) {
  const ir::Symbol* units = units_of(kernel, owner);
  return units != nullptr && std::ranges::all_of(kernel.members, [&](const ScanMember& member) {
           const ir::Symbol* own = units_of(kernel, member);
           if (!member.is_in_loop() || own == nullptr || own->extent() != units->extent())
             return false;
           if (!member.func->reduction || member.role == ScanMember::Role::state) return true;
           return member.role == ScanMember::Role::step && applies_matrix(kernel, member) &&
                  std::ranges::none_of(ir::tensors_read({.values = member.values}),
                                       [&](auto& read) { return kernel.member(read) != nullptr; });
         });
}

/// The loop over the terms, which on tensor cores prefetches both operands into shared memory.
/// Otherwise each warp takes whole rows of the matrix.
void add_reduction(const ScanKernel& kernel, const ScanMember& member, const StepTiling& tiling,
                   sched::Steps& steps) {
  constexpr std::int64_t kStagedTerms = 64;
  constexpr std::int64_t kSlots = 6;
  constexpr std::int64_t kLoadedTerms = 512;
  const std::string& name = member.func->name;
  const std::string& terms = member.func->reduction->axes.front().name();
  if (tiling.tensorizes) {
    sched::add_steps(steps, name, {sched::Split{terms, kStagedTerms}, sched::Tensorize{}});
    for (const std::string& operand : ir::tensors_read({.values = member.values})) {
      steps.push_back({name, sched::Stage{operand, sched::outer_of(terms), kSlots}});
    }
    return;
  }
  sched::add_steps(steps, name,
                   {sched::Split{terms, kLoadedTerms / std::max<std::int64_t>(tiling.lanes / 4, 1)},
                    sched::Vectorize{sched::inner_of(terms), 4},
                    sched::GpuThreads{sched::inner_of(terms), tile::kWarpSize},
                    sched::Warps{units_of(kernel, member)->name(), tiling.units}});
}

sched::Steps steps_for(const ScanKernel& kernel, const ScanMember& owner, std::size_t tiled_lane,
                       const StepTiling& tiling) {
  const sched::ComputeAt site{owner.func->name, kernel.time.name()};
  sched::Steps steps;
  for (const ScanMember& member : kernel.members) {
    const std::string& name = member.func->name;
    if (member.role == ScanMember::Role::step) {
      steps.push_back({name, site});
      if (member.func->reduction) add_reduction(kernel, member, tiling, steps);
      continue;
    }
    std::vector<std::string> blocks = member.lanes;
    blocks.push_back(units_of(kernel, member)->name());
    for (const auto& [n, size] :
         {std::pair(tiled_lane, tiling.lanes), std::pair(member.lanes.size(), tiling.units)}) {
      steps.push_back({name, sched::Split{blocks[n], size}});
      blocks[n] = sched::outer_of(blocks[n]);
    }
    if (&member == &owner) {
      steps.push_back({name, sched::GpuBlocks{blocks}});
    } else {
      sched::add_steps(steps, name,
                       {sched::Reorder{blocks}, sched::ComputeWith{site.func, site.axis}});
    }
  }
  return steps;
}

}  // namespace

std::vector<sched::Steps> launched_steps(const sched::Scheduled& scheduled,
                                         const ScanKernel& kernel) {
  constexpr std::int64_t kMostScalarLanes = 8;
  const ScanMember& owner =
      *std::ranges::find(kernel.members, ScanMember::Role::state, &ScanMember::role);
  const auto product = std::ranges::find_if(
      kernel.members, [&](const ScanMember& member) { return applies_matrix(kernel, member); });
  const std::size_t tiled = kernel.lanes.size() - 1;
  if (kernel.lanes.empty() || product == kernel.members.end() ||
      lanes_of_matrices(kernel).contains(tiled) || !has_one_level(kernel, owner)) {
    return {};
  }
  const std::int64_t lanes = ceil_power(typical(scheduled.program, kernel.lanes[tiled].extent()));
  std::vector<sched::Steps> plans;
  for (const std::int64_t units : {4, 8}) {
    plans.push_back(steps_for(kernel, owner, tiled, {std::min(lanes, kMostScalarLanes), units}));
  }
  if (!tile::matrix_factors(*product->func, product->values.front(), scheduled.target))
    return plans;
  for (const std::int64_t rows : {16, 32, 64}) {
    for (const std::int64_t units : {8, 16, 32}) {
      if (rows == 16 || rows <= lanes)
        plans.push_back(steps_for(kernel, owner, tiled, {rows, units, true}));
    }
  }
  return plans;
}

}  // namespace tw::autoscheduler::gpu
