// Decides which Funcs the CPU stores, and which stored Funcs are fused into one kernel.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/cpu/model.h"

namespace tw::autoscheduler::cpu {

/// Applies repack to each sum of floats that has quantised weights for a factor.
[[nodiscard]] sched::Steps repack_weights(const sched::Scheduled& scheduled,
                                          const std::set<std::string>& fixed);

/// Applies rfactor to each long reduction that has too few results to keep the threads busy.
[[nodiscard]] sched::Steps split_lone_reductions(const sched::Scheduled& scheduled,
                                                 const std::set<std::string>& fixed);

/// Gives compute_root to each inlined Func that costs more to recompute than to store.
[[nodiscard]] sched::Steps store_reused_funcs(const sched::Scheduled& scheduled,
                                              const std::set<std::string>& fixed);

/// The CPU's FusionRule.
[[nodiscard]] bool is_worth_fusing(const FusionGroup& before, const FusionGroup& after);

}  // namespace tw::autoscheduler::cpu
