// Shapes the box from which a factor is gathered, such as the input patch of a convolution.
//
// Bounds inference gives the least box. For 32 results of a window of 3 with a padding of 1, its
// rows are the 34 elements from -1, which only 4-byte copies can fill. They become the 40 elements
// from -4: TMA can load those, and the 4 channels that a warp reads at once, 8 elements of each,
// then lie in different banks.
#pragma once

#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Aligns, pads and lays out `box`, and rewrites `factor`, which reads the box, to match. The first
/// `own` dimensions of `factor` are its M or N, and the others are its K.
void shape_box(StagedOperand& box, StagedOperand& factor, std::size_t own, Kernel& kernel);

}  // namespace tw::tile
