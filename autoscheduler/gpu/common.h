// What the GPU's planners share: sizes, the traffic of a kernel, and a way to write its steps.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/candidates.h"
#include "autoscheduler/kernels.h"

namespace tw::autoscheduler::gpu {

using Axes = std::vector<Axis>;

/// From the start of a kernel to its first loaded bytes, and from its last store to its end.
inline constexpr double kLaunchSeconds = 2e-6;

/// What a planner offers for one kernel.
struct Offers {
  std::vector<Candidate> tilings;
  /// Steps that add Funcs at root, after which all are planned again.
  std::vector<sched::Steps> rewrites;
};

[[nodiscard]] std::int64_t positions(const Axes& axes);
[[nodiscard]] Axes kept_axes(const Work& work);
[[nodiscard]] Axes reduced_axes(const Work& work);
/// The root's axes that some member does not follow, so that a block needs them whole.
[[nodiscard]] Axes unshared_axes(const Kernel& kernel);
[[nodiscard]] bool has_axis(const Axes& axes, const std::string& name);
/// The most positions that `axes` of `work` can have, at any sizes.
[[nodiscard]] std::int64_t most_positions(const Work& work, const Axes& axes);

/// What the kernel must read and write of global memory, at the least.
[[nodiscard]] double bytes_moved(const Kernel& kernel);
/// Roughly the instructions that one element of `work` takes, without its loads.
[[nodiscard]] double instructions(const Work& work);

/// Appends the steps of one Func.
class Script {
 public:
  Script(sched::Steps& steps, const Kernel& kernel, const Work& work)
      : steps_(steps),
        func_(work.definition->name),
        leaves_(kernel.scheduled->funcs.at(func_).leaves) {}

  Script& operator<<(const sched::Verb& verb);
  /// One axis for all of `axes`, of which there must be some.
  std::string fuse(const Axes& axes);
  /// One axis for all that reduce, which earlier steps may have fused already.
  std::string fuse_reduced();
  /// Splits, and returns the outer part.
  std::string split(const std::string& axis, std::int64_t factor);
  /// Returns the site inside the blocks.
  sched::ComputeAt make_blocks(const std::vector<std::string>& axes);

 private:
  sched::Steps& steps_;
  std::string func_;
  const std::vector<sched::Leaf>& leaves_;
};

}  // namespace tw::autoscheduler::gpu
