#include "autoscheduler/gpu/hosts.h"

#include <algorithm>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/common/side_steps.h"
#include "autoscheduler/gpu/memory_bound/memory_bound.h"
#include "autoscheduler/gpu/products/contractions.h"

namespace tw::autoscheduler::gpu {
namespace {

/// The axes of the root that `side` reduces.
Axes summed_axes(const FusionGroup& kernel, const SideOutput& side) {
  Axes rows = kept_axes(kernel.members.front().work);
  std::erase_if(rows, [&](const Axis& axis) { return !side.reduces(axis.name); });
  return rows;
}

/// The axes of the root that the host's side outputs reduce.
Axes summed_axes(const Host& host) {
  for (const SideOutput& side : host.sides) {
    if (side.work.definition->reduction) return summed_axes(*host.kernel, side);
  }
  return {};
}

void add_if_it_fits(Host& host, const FusionGroup& other, bool is_sibling) {
  const Work& root = host.kernel->members.front().work;
  const Work& work = other.members.back().work;
  const auto needs_it = [&](const Member& member) {
    return !reads_of(member.work.values, other.members.front().work.definition->name).empty();
  };
  if (std::ranges::any_of(host.kernel->members, needs_it)) return;
  const bool reduces = work.definition->reduction.has_value();
  const bool suits = reduces
                         ? reduces_columns(other.scheduled->program, work)
                         : other.members.size() == 1 && !is_sibling && !is_view(*work.definition) &&
                               reads_of(work.values, root.definition->name).empty();
  const std::optional<SideOutput> side = suits ? as_side_output(root, work) : std::nullopt;
  if (side && (!reduces || summed_axes(host).empty() ||
               names_of(summed_axes(host)) == names_of(summed_axes(*host.kernel, *side)))) {
    host.sides.push_back(*side);
  }
}

}  // namespace

std::optional<Host> best_host(const std::vector<std::vector<FusionGroup>>& kernels) {
  // A part that is a whole pipeline has too many pairs of kernels to try.
  constexpr std::size_t kMostKernels = 16;
  if (kernels.size() > kMostKernels) return {};
  Host best;
  for (const std::vector<FusionGroup>& siblings : kernels) {
    for (const FusionGroup& kernel : siblings) {
      Host host{&kernel};
      for (const std::vector<FusionGroup>& others : kernels) {
        for (const FusionGroup& other : others) {
          if (&other != &kernel) add_if_it_fits(host, other, &others == &siblings);
        }
      }
      if (host.sides.size() > best.sides.size() && !has_butterflies(kernel) &&
          !has_cumulative(kernel)) {
        best = std::move(host);
      }
    }
  }
  return best.kernel != nullptr ? std::optional(best) : std::nullopt;
}

std::vector<Candidate> tilings_with_side_outputs(const Host& host) {
  const FusionGroup& kernel = *host.kernel;
  const auto sums = std::ranges::count_if(host.sides, [](const SideOutput& side) {
    return side.work.definition->reduction.has_value();
  });
  std::vector<Candidate> tilings = has_contraction(kernel) ? contraction_offers(kernel).tilings
                                   : sums == 0
                                       ? memory_bound_offers(kernel).tilings
                                       : tilings_for_column_sums(kernel, summed_axes(host), sums);
  std::vector<Candidate> extended;
  for (Candidate& tiling : tilings) {
    if (add_side_outputs(kernel, host.sides, tiling.steps)) extended.push_back(std::move(tiling));
  }
  return extended;
}

}  // namespace tw::autoscheduler::gpu
