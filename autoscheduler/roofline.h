// The work that a kernel cannot avoid, and the time that a GPU needs for it at best.
#pragma once

#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::autoscheduler {

/// At the typical sizes, with every element read once and every Func computed once.
struct Demand {
  double bytes = 0;
  double tensor_flops = 0;
  double scalar_flops = 0;
  Type tensor_operands = Type::f16;
};

/// Of the kernel that computes `funcs`. `reads` and `writes` name sched::Buffers.
[[nodiscard]] Demand demand_of(const sched::Scheduled& scheduled,
                               const std::vector<std::string>& funcs,
                               const std::vector<std::string>& reads,
                               const std::vector<std::string>& writes);

struct Limit {
  std::string resource;
  double seconds = 0;
};

/// The resources that `demand` uses, the one that it needs longest first.
[[nodiscard]] std::vector<Limit> limits_on(const Demand& demand, const sched::Gpu& gpu);

}  // namespace tw::autoscheduler
