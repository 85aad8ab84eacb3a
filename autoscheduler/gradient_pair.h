// A gradient pair whose saved tensors are chosen by cost, or by a schedule.
#pragma once

#include <string>
#include <vector>

#include "dsl/gradient.h"
#include "schedules/schedule.h"

namespace tw {

/// Returns a forward and a backward pass. The forward pass saves the Funcs that are cheaper to keep
/// than to compute again, in time and memory. Of `schedule`, only the steps save_for_backward and
/// recompute count, in all sections. Throws ScheduleError if those name no Func, or one Func twice.
[[nodiscard]] GradientPair gradient_pair(const Pipeline& pipeline,
                                         const std::vector<std::string>& wrt = {},
                                         const std::vector<std::string>& of = {},
                                         const Schedule& schedule = {});

namespace autoscheduler {

/// Internal: what an imported model adds to the arguments of gradient_pair.
struct PairOptions {
  /// The Funcs of checkpointed regions, which are never saved. Other names are ignored.
  std::vector<std::string> checkpointed;
  /// Whether one result may be the gradient of several inputs, as it is in PyTorch for x + r.
  bool shares_gradients = false;
};

[[nodiscard]] GradientPair pair_by_cost(const Pipeline& pipeline,
                                        const std::vector<std::string>& wrt,
                                        const std::vector<std::string>& of,
                                        const Schedule& schedule, const PairOptions& options);

}  // namespace autoscheduler
}  // namespace tw
