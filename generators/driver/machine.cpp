#include "generators/driver/machine.h"

#include <algorithm>
#include <sstream>

#include "generators/library/build.h"
#include "runtime/choose_target.h"
#include "runtime/cuda_device.h"

namespace tw::driver {
namespace {

// 0 without a GPU.
int gpu_capability() {
  return runtime::cuda_device_count() == 0 ? 0 : runtime::cuda_device(0).info().capability;
}

sched::Target default_target() {
  std::vector<std::string> names = sched::architectures();
  std::ranges::sort(names, std::greater{});  // The newest "sm_", ..., "cpu", "compute_80".
  for (const std::string& name : names) {
    if (auto target = sched::parse_target(name); target.is_gpu() && runs_here(target)) {
      return target;
    }
  }
  return sched::parse_target("cpu");
}

}  // namespace

std::vector<sched::Target> parse_targets(const std::vector<std::string>& names) {
  std::vector<sched::Target> targets;
  for (const std::string& list : names) {
    std::istringstream words(list);
    for (std::string name; std::getline(words >> std::ws, name, ',');) {
      sched::Target target = sched::parse_target(name);
      if (std::ranges::find(targets, target.name, &sched::Target::name) != targets.end()) continue;
      targets.push_back(std::move(target));
    }
  }
  if (targets.empty()) targets.push_back(default_target());
  return targets;
}

bool runs_here(const sched::Target& target) {
  if (!target.is_gpu()) return true;
  return !target.emulated && runtime::runs_on(library::to_runtime(target), gpu_capability());
}

}  // namespace tw::driver
