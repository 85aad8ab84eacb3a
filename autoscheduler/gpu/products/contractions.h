// Plans the kernels that contain matmuls. A convolution is planned as an implicit GEMM.
#pragma once

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

[[nodiscard]] bool has_contraction(const FusionGroup& kernel);

/// Whether all members can share one GEMM tiling. See product_members.h.
[[nodiscard]] bool can_tile_contractions(const FusionGroup& kernel);

/// Whether a matmul has no tensor cores and too few results to fill the GPU with its tiles. Threads
/// that share each sum may then be faster.
[[nodiscard]] bool has_few_scalar_sums(const FusionGroup& kernel);

/// Offers tilings, repacked operands and split-K. If the members cannot share one tiling, the
/// offers say which members to unfuse.
[[nodiscard]] Offers contraction_offers(const FusionGroup& kernel);

}  // namespace tw::autoscheduler::gpu
