// Orders the steps of a loop and gives each its stage, from their dependences and their kinds.
#pragma once

#include "schedules/tile/pipeline/steps.h"

namespace tw::tile {

/// Overlaps the asynchronous Multiplies among `steps`, the body of `loop`, with the other steps. It
/// takes at most `room` more registers for that.
void stage_multiplies(Kernel& kernel, const Loop& loop, std::int64_t room, Steps& steps);

/// Runs the Stages with n slots n - 1 iterations early. One that goes through registers loads
/// before the iteration's work, and stores after it. Returns whether `steps` had any such Stage.
bool stage_copies(const Kernel& kernel, const Loop& loop, Steps& steps);

}  // namespace tw::tile
