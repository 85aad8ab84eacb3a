// Finds the homes whose kernels may be fused horizontally, and so must be planned in one part.
#pragma once

#include <map>
#include <set>
#include <string>

#include "autoscheduler/storage/storage.h"

namespace tw::autoscheduler {

/// Maps each home to the first home of its family, which is usually the home itself. A family has
///   - siblings, such as the Q, K and V projections. They have the same shape and a largest operand
///     in common, weights aside, and are equally deep in the graph, so none depends on another.
///   - the side outputs (analysis/side_outputs.h) of those.
/// Small updates of one shape, such as those of running means, are a family too.
/// The homes in `apart` have no family.
[[nodiscard]] std::map<std::string, std::string> families_of(const sched::Scheduled& scheduled,
                                                             const Graph& graph,
                                                             const Storage& storage,
                                                             const std::set<std::string>& apart);

}  // namespace tw::autoscheduler
