// Targets, and what this machine can do with them.
#pragma once

#include <string>
#include <vector>

#include "schedules/target.h"

namespace tw::driver {

/// Each name may be a list with commas. With no names: this machine's GPU, else "cpu".
[[nodiscard]] std::vector<sched::Target> parse_targets(const std::vector<std::string>& names);

/// Whether this machine has hardware that runs `target`. The emulator does not count.
[[nodiscard]] bool runs_here(const sched::Target& target);

}  // namespace tw::driver
