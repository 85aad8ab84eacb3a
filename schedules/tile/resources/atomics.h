// What the passes, the emitter and the cost model need to know of an atomic Store.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// The value that changes nothing when `store` merges it.
[[nodiscard]] Expr identity_of(const Store& store);

/// Whether neighbouring lanes of a warp may want one address. The warp then merges the values for
/// its most wanted address in registers. See generators/cuda/device/atomics.cuh.
[[nodiscard]] bool lanes_may_collide(const Kernel& kernel, const Store& store);

}  // namespace tw::tile
