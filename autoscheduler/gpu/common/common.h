// What the GPU planners share: helpers for axes, a kernel's memory traffic, and a step writer.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/analysis/fusion_groups.h"

namespace tw::autoscheduler::gpu {

using Axes = std::vector<Axis>;

/// A kernel's fixed cost: from its launch to its first loaded bytes, and from its last store to its
/// end.
inline constexpr double kLaunchSeconds = 2e-6;

/// What a planner offers for one kernel.
struct Offers {
  std::vector<Candidate> tilings;
  /// Alternative rewrites, such as split-K, that add Funcs at root, after which all the Funcs are
  /// planned again. A candidate takes at most one rewrite.
  std::vector<sched::Steps> rewrites;
  /// Steps that repack weights. Repacking costs nothing per call, so these are always applied
  /// first.
  sched::Steps packing;
  /// Steps that restructure a reduction so that other kernels can be fused with this one.
  sched::Steps regrouping;
  /// Tilings of a kernel that takes over Funcs of other kernels too, as a rolling variance takes
  /// its mean. After each of them, all the remaining Funcs are planned again.
  std::vector<Candidate> openings;
  /// Members to unfuse. One alternative makes all of them kernels of their own.
  std::vector<std::string> cuts;
};

/// Whether a step has unrolled or vectorized the axis, or bound it to threads, warps or a cluster.
[[nodiscard]] bool is_marked(const sched::Leaf& leaf);

/// The product of the extents of `axes`, at the typical sizes.
[[nodiscard]] std::int64_t positions(const Axes& axes);
[[nodiscard]] Axes kept_axes(const Work& work);
[[nodiscard]] Axes reduced_axes(const Work& work);
/// The root's axes that some member does not follow, so that a block needs their whole extent. The
/// row axis of a softmax is an example.
[[nodiscard]] Axes unshared_axes(const FusionGroup& kernel);
[[nodiscard]] bool has_axis(const Axes& axes, const std::string& name);
/// The product of the extents of `axes`, at the largest allowed sizes.
[[nodiscard]] std::int64_t most_positions(const Axes& axes);
[[nodiscard]] std::vector<std::string> names_of(const Axes& axes);
/// Sorts `axes` by falling stride in `access`, so that the contiguous axis is last.
[[nodiscard]] Axes in_memory_order(Axes axes, const Access& access);
/// A member's kept axes that follow no shared axis, leaving out those of extent 1.
[[nodiscard]] Axes own_axes(const FusionGroup& kernel, const Member& member);

/// The bytes in one element of the kernel's result, summed over all the Funcs that it stores.
[[nodiscard]] int result_bytes(const FusionGroup& kernel);
/// The kernel's compulsory traffic to and from global memory, as in a roofline model.
[[nodiscard]] double bytes_moved(const FusionGroup& kernel);
/// Estimates the instructions for one evaluation of `work`: its arithmetic, and one for each read.
[[nodiscard]] double instructions(const Work& work);

/// Whether earlier steps have split or marked any reduction axis of `work`.
[[nodiscard]] bool has_cut_reduction(const FusionGroup& kernel, const Work& work);

/// Appends a step that fuses `axes` of `func`, which must not be empty, and returns the fused
/// axis's name. A single axis needs no step.
std::string fuse(sched::Steps& steps, const std::string& func, const Axes& axes);

/// `steps` hold the root's schedule. This appends matching steps for each sibling root
/// (Member::is_beside), so that the siblings run in the root's blocks.
void bring_along(const FusionGroup& kernel, sched::Steps& steps);

/// Appends the steps of one Func.
class Script {
 public:
  Script(sched::Steps& steps, const sched::Scheduled& scheduled, const std::string& func)
      : steps_(steps), func_(func), leaves_(scheduled.funcs.at(func).leaves) {}
  Script(sched::Steps& steps, const FusionGroup& kernel, const Work& work)
      : Script(steps, *kernel.scheduled, work.definition->name) {}

  Script& operator<<(const sched::Verb& verb);
  std::string fuse(const Axes& axes) { return gpu::fuse(steps_, func_, axes); }
  /// Fuses reduction axes. If earlier steps have split or fused them, uses the axes that resulted.
  std::string fuse_reduced(const Axes& axes);
  /// Splits `axis`, and returns the name of the outer axis.
  std::string split(const std::string& axis, std::int64_t factor);
  /// Makes `axes` the block indices, and returns the compute_at site inside a block.
  sched::ComputeAt make_blocks(const std::vector<std::string>& axes);

 private:
  sched::Steps& steps_;
  std::string func_;
  const std::vector<sched::Leaf>& leaves_;
};

}  // namespace tw::autoscheduler::gpu
