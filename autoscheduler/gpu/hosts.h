// Horizontal fusion of unlike kernels: a kernel becomes the *host* of side outputs, such as the
// sums of its columns. See analysis/side_outputs.h.
#pragma once

#include "autoscheduler/analysis/side_outputs.h"
#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

struct Host {
  const FusionGroup* kernel = nullptr;
  std::vector<SideOutput> sides;  ///< Those that reduce all reduce the same axes of the root.
};

/// Of `kernels`, which are in sets of siblings, the one that can compute the most of the others on
/// the side.
[[nodiscard]] std::optional<Host> best_host(const std::vector<std::vector<FusionGroup>>& kernels);

/// The tilings of the host's kernel, with the steps of its side outputs.
[[nodiscard]] std::vector<Candidate> tilings_with_side_outputs(const Host& host);

}  // namespace tw::autoscheduler::gpu
