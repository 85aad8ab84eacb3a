// Computes a short vector inside the matrix-vector product that reads it, as when a decoding step
// normalises one token and then projects it. Every block repeats the whole vector, which saves a
// launch and costs little, since the block's rows of the matrix are on their way meanwhile.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// If the first of the two `kernels` computes a vector that only the second reads, and every block
/// of the second reads all of it: tilings of one kernel for both. Otherwise none.
[[nodiscard]] std::vector<Candidate> tilings_with_prologue(const std::vector<FusionGroup>& kernels);

}  // namespace tw::autoscheduler::gpu
