// Helpers that give a kernel's tile program after any chosen pass.
#pragma once

#include <optional>
#include <string>

#include "schedules/tile/lower/lower.h"
#include "schedules/tile/passes/pass_list.h"
#include "tests/schedules/pipelines.h"

namespace tw::tile::testing {

inline Pipeline matmul() {
  const Axis i("i", 256), j("j", 128), k("k", 512);
  const Input x("x", f16, {256, 512});
  const Weight w("w", f16, {128, 512});
  const Func dot("dot"), y("y");
  dot(i, j) = sum(k, x(i, k) * w(j, k));
  y(i, j) = cast(f16, relu(dot(i, j)));
  return {"linear", {x, w}, {y}};
}

/// Returns the matmul's tile program under the schedule `steps`, before any pass.
inline Kernel lowered_with(const char* target, const std::string& steps) {
  const auto in_turn = [](std::size_t count, const auto& run) {
    for (std::size_t n = 0; n < count; ++n) run(n);
  };
  return lower(sched::testing::scheduled(matmul(), target, steps), in_turn).at(0);
}

/// Returns the matmul's tile program under an ordinary tiling. `roles` is appended to the steps of
/// y, and `depth` is the number of slots for each operand.
inline Kernel lowered(const char* target, const std::string& roles, int depth) {
  const std::string slots = ", k.outer, depth=" + std::to_string(depth) + ")";
  const std::string steps = "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)" + roles +
                            "\ndot.compute_at(y, j.outer).split(k, 64).tensorize().stage(x" +
                            slots + ".stage(w" + slots;
  return lowered_with(target, steps);
}

/// The matmul for a kernel that uses TMA, a ring buffer and wgmma.
inline Kernel with_roles() { return lowered("sm_90a", ".warp_specialize(consumers=1)", 3); }
/// The matmul for a kernel that uses cp.async, barriers and mma.
inline Kernel with_barriers() { return lowered("sm_86", "", 1); }

}  // namespace tw::tile::testing
