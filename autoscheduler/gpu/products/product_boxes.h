// Tilings for convolutions with a small K whose windows cannot be loaded as vectors, such as a
// first layer with three channels. A block stages the input *box* that all its windows cover, once,
// and gathers its MMA fragments from that box in shared memory.
#pragma once

#include "autoscheduler/gpu/products/product_steps.h"

namespace tw::autoscheduler::gpu {

/// Swaps the operands if need be, so that the window is the first. The functions below expect that.
[[nodiscard]] Contraction with_windows_first(Contraction contraction);

[[nodiscard]] bool suits_boxes(const Product& product);

/// Returns no tilings unless earlier steps have fused the reduction axes into one.
[[nodiscard]] std::vector<Tiling> box_tilings(const FusionGroup& kernel,
                                              const Contraction& contraction,
                                              ProductProblem problem);

}  // namespace tw::autoscheduler::gpu
