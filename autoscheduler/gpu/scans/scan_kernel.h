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

/// A smaller matrix is only a few elements for each thread, however it is laid out.
inline constexpr std::int64_t kSmallestMatrix = 256;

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

  [[nodiscard]] bool is_in_loop() const { return role != Role::around && role != Role::result; }
};

struct ScanKernel {
  ir::Symbol time;
  std::vector<ScanMember> members;  ///< Producers first.
  std::vector<ir::Symbol> lanes;
  std::set<std::string> carriers;

  /// The member of this name, or null.
  [[nodiscard]] const ScanMember* member(const std::string& name) const;
  /// Whether `tensor` is a member or a carrier, and so is not loaded from global memory.
  [[nodiscard]] bool holds(const std::string& tensor) const;
};

/// What the steps so far have decided about the Funcs around a scan.
struct Pins {
  std::set<std::string> fixed;   ///< These must stay as they are.
  std::set<std::string> stored;  ///< These must be at root, but may share the scan's kernel.
};

/// The product of the largest extents of `axes`, leaving out `time` and `lanes`, capped at 2^31.
[[nodiscard]] std::int64_t points_of(const std::vector<ir::Symbol>& axes, const ir::Symbol& time,
                                     const std::vector<std::string>& lanes);

/// The axes of `func` that `read` depends on.
[[nodiscard]] std::vector<ir::Symbol> axes_used_by(const ir::Read& read,
                                                   const ir::Definition& func);

/// `kept` copies per-step values out of a scan. If its only reader is an equal copy that is stored
/// anyway, the scan can store the values there instead. Returns that copy, or null.
[[nodiscard]] const ir::Definition* stored_copy(const sched::Scheduled& scheduled,
                                                const ir::Definition& kept);

/// Gathers the kernel's members. With `fuses`, it takes in the small Funcs before and after the
/// scan, and the outputs that can be written step by step. Otherwise, or if that fails, the kernel
/// only stores the per-step values that other Funcs read. Returns nothing if it would have to move
/// a fixed Func.
[[nodiscard]] std::optional<ScanKernel> scan_kernel(const sched::Scheduled& scheduled,
                                                    const ir::Scan& scan, const Pins& pins,
                                                    bool fuses);

}  // namespace tw::autoscheduler::gpu
