#include "runtime/plan/choose_target.h"

#include <optional>
#include <tuple>

#include "runtime/error.h"

namespace tw::runtime {
namespace {

using Kind = Target::Kind;

// Ranks a target for a GPU, and greater is better. Code that the driver can load comes first. Code
// that was scheduled for this GPU beats code that was scheduled for an older one and only compiled
// for this one.
auto merit(const Target& target, const DeviceInfo& gpu) {
  const bool native = target.name.find('@') == std::string::npos;
  return std::tuple(target.driver_version <= gpu.driver_version, target.kind == Kind::cubin,
                    target.capability, native);
}

std::string target_list(const Plan& plan, const std::string& only) {
  if (!only.empty()) return only;
  std::string list;
  for (const Target& target : plan.targets) list += text(list.empty() ? "" : ",", target.name);
  return list;
}

std::string advice_for(const Plan& plan, int capability) {
  if (capability < 75) return "Tilewright needs sm_75 or newer.";
  std::string wanted = "compute_80";
  for (const int known : {75, 80, 86, 89, 90, 100, 120}) {
    if (runs_on({.kind = Kind::cubin, .capability = known}, capability))
      wanted = text("sm_", known, known == 90 ? "a" : "");
  }
  return text("Rebuild with --target ", target_list(plan, {}), ",", wanted);
}

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

// A cubin runs on any driver of its NVRTC's major version, but PTX needs one that is as new.
std::string older_build(const Target& target, const DeviceInfo& gpu) {
  const std::string nvrtc =
      target.kind == Kind::ptx ? version_text(gpu.driver_version) : text(gpu.driver_version / 1000);
  return text("--target ", target.name, " and NVRTC ", nvrtc,
              ": set TILEWRIGHT_NVRTC to the path of its libnvrtc.so.", gpu.driver_version / 1000);
}

}  // namespace

bool runs_on(const Target& target, int capability) {
  if (target.kind == Kind::ptx) return target.capability <= capability;
  if (target.kind != Kind::cubin) return false;
  if (target.exact) return target.capability == capability;
  return target.capability / 10 == capability / 10 && target.capability <= capability;
}

std::size_t choose_gpu_target(const Plan& plan, const DeviceInfo& gpu, const std::string& only) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < plan.targets.size(); ++i) {
    const Target& target = plan.targets[i];
    if (!runs_on(target, gpu.capability) || (!only.empty() && target.name != only)) continue;
    if (!best || merit(target, gpu) > merit(plan.targets[*best], gpu)) best = i;
  }
  if (!best) {
    fail(Status::no_device, plan.name, " has code for ", target_list(plan, only), ", but none for ",
         gpu.name, " (sm_", gpu.capability, "). ", advice_for(plan, gpu.capability));
  }
  const Target& chosen = plan.targets[*best];
  if (gpu.driver_version < chosen.driver_version) {
    fail(Status::no_device, plan.name, " needs a driver for CUDA ",
         version_text(chosen.driver_version), ", but this one is for CUDA ",
         version_text(gpu.driver_version), ". Update the driver, or rebuild with ",
         older_build(chosen, gpu), ".");
  }
  return *best;
}

std::size_t choose_host_target(const Plan& plan, bool can_emulate, const std::string& only) {
  for (std::size_t i = 0; i < plan.targets.size(); ++i) {
    const Target& target = plan.targets[i];
    if (!only.empty() && target.name != only) continue;
    if (target.kind == Kind::cpu || (can_emulate && target.kind == Kind::emulated)) return i;
  }
  fail(Status::no_device, plan.name, " has code for ", target_list(plan, only),
       ", but the tensors are on the CPU. Move them to a GPU, or rebuild with --target ",
       target_list(plan, {}), ",cpu");
}

}  // namespace tw::runtime
