// Targets, and what this machine can do with them.
#pragma once

#include <string>
#include <vector>

#include "schedules/target.h"

namespace tw::driver {

struct InstalledGpu {
  std::string name;
  int capability = 0;  ///< 86 for sm_86.
};

/// Asks the driver, but makes no context, which would take time and the GPU's memory. Throws
/// runtime::Error if there is no driver, or it cannot start.
[[nodiscard]] std::vector<InstalledGpu> installed_gpus();

/// The model of the hardware that runs `target` here: "NVIDIA H100 80GB HBM3".
[[nodiscard]] std::string device_name(const sched::Target& target);

/// The targets that a GPU runs, the best first.
[[nodiscard]] std::vector<sched::Target> targets_for(int capability);

/// Each name may be a list with commas. With no names: this machine's GPU, else "cpu".
[[nodiscard]] std::vector<sched::Target> parse_targets(const std::vector<std::string>& names);

/// Whether this machine has hardware that runs `target`. The emulator does not count.
[[nodiscard]] bool runs_here(const sched::Target& target);

/// Throws BuildError unless each target runs here, or is emulated.
void require_hardware(const std::vector<sched::Target>& targets);

/// Throws BuildError if the tensors of `pipeline` need more than the host's free memory. Linux
/// would grant it, and then kill the process that fills it.
void require_memory(const std::string& pipeline, double bytes);

}  // namespace tw::driver
