// The steps that change a matmul before it is tiled: repacked operands, and sums split over blocks.
#pragma once

#include "autoscheduler/gpu/products/product_steps.h"

namespace tw::autoscheduler::gpu {

/// Adds the packing of weights to `offers` and, for a kernel with one matmul, its rewrites.
void offer_rewrites(const FusionGroup& kernel, const std::vector<Contraction>& contractions,
                    Offers& offers);

/// The reduction axes of a convolution with many channels: its taps, and then the channels.
[[nodiscard]] Axes with_channels_last(const Work& sum, const Axis& channels);

/// Whether the `weights` of a convolution with many channels have those channels last already.
[[nodiscard]] bool are_packed(const Contraction& contraction, const Side& weights);

}  // namespace tw::autoscheduler::gpu
