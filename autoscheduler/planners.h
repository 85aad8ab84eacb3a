// Planners for groups of Funcs that the general rules of fusion would take apart.
//
// A planner claims such groups. Each then stays in one part, with none of its Funcs stored unless
// something outside needs it, and with its operands stored and laid out as for any product.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/gpu/common.h"

namespace tw::autoscheduler {

struct Claim;

struct Planner {
  /// Lists of Funcs that belong together, the result last. Those between need not be listed.
  /// For any target, it is shown each sum with its epilogue and what only they need.
  std::vector<std::vector<std::string>> (*claims)(const sched::Scheduled& scheduled) = nullptr;
  /// On a GPU, steps for the claim's Funcs, with the time that they should take. The Funcs that
  /// they leave at root with no kernel are planned as usual. The general planners' candidates
  /// compete with these unless they save memory, so it may offer nothing, or be null.
  gpu::Offers (*offers)(const sched::Scheduled& scheduled, const Claim& claim) = nullptr;
};

struct Claim {
  const Planner* planner = nullptr;
  /// Producers first: those that were listed, those between them, and their epilogue, which is the
  /// pointwise Funcs that follow at the same positions. So the last is the Func to give gpu_blocks.
  std::vector<std::string> funcs;
};

/// No two share a Func: an earlier planner's claim stands.
[[nodiscard]] std::vector<Claim> claims_in(const sched::Scheduled& scheduled);

}  // namespace tw::autoscheduler
