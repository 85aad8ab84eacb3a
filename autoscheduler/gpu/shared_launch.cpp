#include "autoscheduler/gpu/shared_launch.h"

#include <algorithm>
#include <numeric>

#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/stores.h"

namespace tw::autoscheduler::gpu {
namespace {

/// The steps that cut each of `funcs` into `blocks` tiles. The first Func owns the kernel.
sched::Steps in_one_launch(const std::vector<const Work*>& funcs, std::int64_t blocks) {
  constexpr std::int64_t kMostThreads = 256;
  sched::Steps steps;
  sched::ComputeWith site{funcs.front()->definition->name, "block"};
  for (const Work* work : funcs) {
    const std::string& name = work->definition->name;
    if (blocks == 1) {
      steps.push_back({name, work == funcs.front() ? sched::Verb(sched::GpuBlocks{}) : site});
      continue;
    }
    const std::string all = fuse(steps, name, work->axes);
    const std::int64_t tile = positions(work->axes) / blocks;
    steps.push_back({name, sched::Split{all, tile}});
    if (work == funcs.front()) site.axis = sched::outer_of(all);
    // The elements are spread over as many threads as possible, since latency is all that counts.
    sched::add_steps(
        steps, name,
        {work == funcs.front() ? sched::Verb(sched::GpuBlocks{{site.axis}}) : site,
         sched::GpuThreads{sched::inner_of(all), std::min(floor_power(tile), kMostThreads)}});
  }
  return steps;
}

}  // namespace

bool is_small_map(const sched::Scheduled& scheduled, const ir::Definition& func) {
  constexpr double kMostElements = 1 << 17;
  const auto is_constant = [](const ir::Symbol& axis) { return axis.extent().constant() > 0; };
  const ir::Definition* scatter = sched::scatter_of(scheduled, func.name);
  return !func.reduction && !func.scatter && func.carries.empty() && !sched::is_butterfly(func) &&
         (scatter == nullptr || scatter->scatter->is_distinct) &&
         std::ranges::all_of(func.axes, is_constant) &&
         elements_in(scheduled.program, func.name) <= kMostElements;
}

std::vector<Candidate> shared_launch_tilings(const std::vector<FusionGroup>& kernels) {
  constexpr std::int64_t kLargestTile = 4096;
  std::vector<const Work*> funcs;
  std::int64_t common = 0;
  for (const FusionGroup& kernel : kernels) {
    const Work& work = kernel.members.front().work;
    if (kernel.members.size() > 1 || !is_small_map(*kernel.scheduled, *work.definition)) return {};
    funcs.push_back(&work);
    common = std::gcd(common, positions(work.axes));
  }
  const auto reads_another = [&](const Work* work) {
    return std::ranges::any_of(funcs, [&](const Work* other) {
      return std::ranges::count(work->reads, other->definition->name, &Access::tensor) != 0;
    });
  };
  if (funcs.size() < 2 || std::ranges::any_of(funcs, reads_another)) return {};
  std::ranges::stable_sort(funcs, std::greater{}, &Work::elements);
  const std::int64_t largest = positions(funcs.front()->axes);
  std::set<std::int64_t> counts;
  for (const std::int64_t tile : {256, 1024, 2048}) {
    std::int64_t blocks = std::min(ceil_div(largest, tile), common);
    while (common % blocks != 0) --blocks;
    if (largest / blocks <= kLargestTile) counts.insert(blocks);
  }
  std::vector<Candidate> tilings;
  tilings.reserve(counts.size());
  for (const std::int64_t blocks : counts) tilings.push_back({in_one_launch(funcs, blocks)});
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
