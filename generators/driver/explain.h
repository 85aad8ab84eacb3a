#pragma once

#include <string>

#include "generators/driver/options.h"

namespace tw::driver {

/// What a build would make, for each target and variant: the schedule, the loop nest, and each
/// kernel's launch, resources, predicted bottleneck and tile program. Needs no GPU.
[[nodiscard]] std::string explain(const Job& job, const Options& options, bool with_source);

}  // namespace tw::driver
