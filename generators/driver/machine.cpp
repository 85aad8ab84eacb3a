#include "generators/driver/machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "generators/driver/units.h"
#include "generators/host/system.h"
#include "generators/library/build.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/driver.h"
#include "runtime/plan/choose_target.h"

namespace tw::driver {
namespace {

// The compute capability of the first GPU, such as 86, or 0 if there is no GPU.
int gpu_capability() {
  return runtime::cuda_device_count() == 0 ? 0 : installed_gpus().front().capability;
}

std::string cpu_name() {
  const std::string text = host::read_file("/proc/cpuinfo");
  const std::size_t colon = text.find(": ", text.find("model name"));
  if (colon == std::string::npos) return "cpu";
  return text.substr(colon + 2, text.find('\n', colon) - colon - 2);
}

sched::Target default_target() {
  const std::vector<sched::Target> targets = targets_for(gpu_capability());
  return targets.empty() ? sched::parse_target("cpu") : targets.front();
}

}  // namespace

std::vector<InstalledGpu> installed_gpus() {
  namespace cu = runtime::cu;
  const cu::Driver& driver = cu::driver();
  int count = 0;
  cu::check(driver.cuDeviceGetCount(&count), "count the GPUs");
  std::vector<InstalledGpu> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    int major = 0;
    int minor = 0;
    std::array<char, 256> name{};
    cu::check(driver.cuDeviceGet(&device, ordinal), "find a GPU");
    driver.cuDeviceGetName(name.data(), name.size() - 1, device);
    driver.cuDeviceGetAttribute(&major, cu::kCapabilityMajor, device);
    driver.cuDeviceGetAttribute(&minor, cu::kCapabilityMinor, device);
    gpus.push_back({name.data(), 10 * major + minor});
  }
  return gpus;
}

std::string device_name(const sched::Target& target) {
  return target.is_gpu() && !target.emulated ? installed_gpus().front().name : cpu_name();
}

std::vector<sched::Target> targets_for(int capability) {
  std::vector<sched::Target> targets;
  for (const std::string& name : sched::architectures()) {
    const sched::Target target = sched::parse_target(name);
    if (target.is_gpu() && runtime::runs_on(library::to_runtime(target), capability)) {
      targets.push_back(target);
    }
  }
  std::ranges::sort(targets, std::greater{}, [](const sched::Target& it) {
    return std::pair(it.name.starts_with("sm_"), it.gpu.capability);
  });
  return targets;
}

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

void require_hardware(const std::vector<sched::Target>& targets) {
  for (const sched::Target& target : targets) {
    if (target.emulated || runs_here(target)) continue;
    throw BuildError(
        fmt::format("--target {}: this machine has no GPU that runs it. Use cpu or emulate:{}.",
                    target.name, target.architecture));
  }
}

void require_memory(const std::string& pipeline, double bytes) {
  const auto free = static_cast<double>(host::resources().memory);
  if (bytes <= free) return;
  throw BuildError(
      fmt::format("the tensors of {} take {}, but {} of memory is free. Give smaller sizes, or a "
                  "smaller one to run at, as in M=1..8192@512.",
                  pipeline, count_text(bytes, "B"), count_text(free, "B")));
}

}  // namespace tw::driver
