// Expands a software pipeline into a prologue, a loop and an epilogue.
#pragma once

#include "schedules/tile/pipeline/steps.h"

namespace tw::tile {

struct Expansion {
  Block ops;
  /// The wait for the Multiplies that `ops` leave in flight, and the releases of their slots.
  Block drain;
};

/// Replaces `loop`, which counts from 0, by one with the body `steps`. Their stages are 0, and
/// either 1 or one negative number.
[[nodiscard]] Expansion expand(Kernel& kernel, Loop loop, const Steps& steps);

}  // namespace tw::tile
