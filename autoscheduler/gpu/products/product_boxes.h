// Tilings for convolutions that stage the input *box* which a tile's windows cover, and gather
// their MMA fragments from that box in shared memory. Each input element then crosses the L2 cache
// about once instead of once for each tap, and the input may have any layout.
//
// With many channels, a box holds a *chunk* of them, and each step of K takes that chunk at one tap
// or at one row of taps. With few channels, a box holds them all, and K is all reduction axes
// fused.
#pragma once

#include "autoscheduler/gpu/products/product_steps.h"

namespace tw::autoscheduler::gpu {

/// Several `contractions` each get a box and a K loop of their own.
[[nodiscard]] std::vector<Candidate> box_tilings(const FusionGroup& kernel,
                                                 std::vector<Contraction> contractions,
                                                 const ProductProblem& problem);

}  // namespace tw::autoscheduler::gpu
