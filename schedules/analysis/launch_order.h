// The order in which the CPU and GPU back ends launch their kernels.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// The buffers that a kernel reads and writes. A shard goes by its own name.
struct KernelAccesses {
  std::set<std::string> reads;
  std::set<std::string> writes;
};

struct LaunchOrder {
  std::vector<std::size_t> kernels;
  std::vector<std::size_t> stuck;  ///< The kernels that a dependency cycle keeps from running.
};
/// Sorts the kernels so that a tensor is read after it is computed, and before it is overwritten.
/// They stay in program order, except where compute_with has made a kernel depend on a later one.
[[nodiscard]] LaunchOrder launch_order(const Scheduled& scheduled,
                                       const std::vector<KernelAccesses>& kernels);

}  // namespace tw::sched
