// Which Funcs the CPU stores, and which of those share a kernel.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "autoscheduler/cpu/model.h"
#include "autoscheduler/kernels.h"

namespace tw::autoscheduler::cpu {

/// rfactors each long reduction that has too few results to share among threads.
[[nodiscard]] sched::Steps split_lone_reductions(const sched::Scheduled& scheduled,
                                                 const std::set<std::string>& fixed);

/// Puts at root each inlined Func that costs more to repeat than to store.
[[nodiscard]] sched::Steps store_reused_funcs(const sched::Scheduled& scheduled,
                                              const std::set<std::string>& fixed);

/// The CPU's FusionRule.
[[nodiscard]] bool is_worth_fusing(const Kernel& before, const Kernel& after);

}  // namespace tw::autoscheduler::cpu
