// Lets the autoscheduler find out whether `rolling` applies to a Func, and what it would do.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched {

struct Rollable {
  /// The Func's reducing axes. The rolling loop covers all of them, and the step must name a loop
  /// that is split or fused from them.
  std::vector<ir::Symbol> axes;
  /// The other reductions that join the loop, producers first. They need no steps of their own.
  std::vector<std::string> joined;
  /// The indices, over the Func's axes, at which the loop computes each of those reductions and
  /// each Func of `in_loop`.
  std::map<std::string, std::vector<ir::Index>> positions;
  /// Reductions that only the loop reads, once for each element, such as attention's scores. They
  /// are computed inside the loop unless a step places them.
  std::vector<std::string> producers;
  /// Whether the Func is rescaled by a running maximum, as in an online softmax, rather than only
  /// sharing the loop.
  bool repairs = false;
};

/// Returns nothing if `rolling` on `func` would be refused, because no rewrite rule applies or no
/// reduction would join. It assumes that every Func that can be inlined is, and that steps place
/// only the Funcs `in_loop`, inside the rolling loop.
[[nodiscard]] std::optional<Rollable> rollable(const ir::Program& program, const std::string& func,
                                               const std::vector<std::string>& in_loop = {});

}  // namespace tw::sched
