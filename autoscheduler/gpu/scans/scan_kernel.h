// Decides which Funcs are fused into the kernel of a single-kernel scan. A *lane* is an axis along
// which the scan's recurrences are independent, such as the batch.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "dsl/ir/scans.h"
#include "schedules/scheduled.h"

namespace tw::autoscheduler::gpu {

struct ScanMember {
  enum class Role : std::uint8_t {
    state,
    step,      ///< Computed as a tile in each time step.
    follower,  ///< Stored at root from inside the time loop, which it shares.
    around,    ///< Computed as a tile once, before or after the time loop.
    result,    ///< Stored at root after the time loop. This Func has the gpu_blocks step.
  };
  const ir::Definition* func = nullptr;
  Role role = Role::step;
  std::vector<std::string> lanes;  ///< The member's own axis for each of ScanKernel::lanes.
  /// The Func's values after inlining, which read only other members and stored tensors.
  std::vector<ir::Expr> values;
};

struct ScanKernel {
  std::vector<ScanMember> members;  ///< Producers first.
  std::vector<ir::Symbol> lanes;
};

/// The product of the largest extents of `axes`, leaving out `time` and `lanes`, capped at 2^31.
[[nodiscard]] std::int64_t points_of(const std::vector<ir::Symbol>& axes, const ir::Symbol& time,
                                     const std::vector<std::string>& lanes);

/// Gathers the kernel's members. With `fuses`, it takes in the small Funcs before and after the
/// scan, and the outputs that can be written step by step. Otherwise, or if that fails, the kernel
/// only stores the per-step values that other Funcs read. Returns nothing if it would have to move
/// a `fixed` Func.
[[nodiscard]] std::optional<ScanKernel> scan_kernel(const sched::Scheduled& scheduled,
                                                    const ir::Scan& scan,
                                                    const std::set<std::string>& fixed, bool fuses);

}  // namespace tw::autoscheduler::gpu
