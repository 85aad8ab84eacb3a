#include "generators/cuda/generate.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "generators/cuda/emit/emit.h"
#include "generators/cuda/prelude.h"
#include "schedules/analysis/prepared.h"
#include "schedules/tile/passes/pass_list.h"

namespace tw::cuda {

std::vector<KernelSource> generate_kernels(const sched::Scheduled& scheduled,
                                           const tile::ForEach& for_each) {
  std::vector<tile::Kernel> programs = tile::lower(scheduled, for_each);
  std::vector<Emitted> emitted(programs.size());
  // A kernel that prepares weights is not named after its pipeline. Pipelines that prepare a weight
  // alike then have one kernel for it, and so the runtime gives them one buffer.
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  for_each(programs.size(), [&](std::size_t n) {
    tile::run_passes(programs[n]);
    const std::string prefix =
        prepared.contains(programs[n].funcs.back()) ? "prepare" : scheduled.program.name;
    emitted[n] = emit(programs[n], fmt::format("{}_{}", prefix, programs[n].name));
  });
  // A kernel whose code equals an earlier kernel's takes that kernel's name and source, so a
  // model's repeated layers are compiled once.
  std::vector<KernelSource> kernels;
  std::map<std::string_view, std::size_t> firsts;
  for (auto& [kernel, anonymous] : emitted) {
    const auto [first, is_new] = firsts.try_emplace(anonymous, kernels.size());
    kernel.source =
        is_new ? prelude_for(kernel.source) + "\n" + kernel.source : kernels[first->second].source;
    if (!is_new) kernel.name = kernels[first->second].name;
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

std::vector<KernelSource> generate_kernels(const sched::Scheduled& scheduled) {
  return generate_kernels(scheduled, [](std::size_t count, const auto& run) {
    for (std::size_t n = 0; n < count; ++n) run(n);
  });
}

}  // namespace tw::cuda
