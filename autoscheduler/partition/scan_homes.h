// Finds the Funcs that must be planned together with each scan, and so belong in one part.
#pragma once

#include <vector>

#include "autoscheduler/storage/storage.h"
#include "dsl/ir/scans.h"

namespace tw::autoscheduler {

/// Merges into `first` the scans that can share its time loop, as stacked recurrences can: each of
/// their time steps reads only the same time step of `first`, and no reduction lies between them.
[[nodiscard]] ir::Scan with_chained_scans(const ir::Program& program, const ir::Scan& first);

/// On a GPU, a home for each scan that has no schedule yet, with all that its kernel could take in.
[[nodiscard]] std::vector<ScanHome> scan_homes(const sched::Scheduled& scheduled,
                                               const Graph& graph);

}  // namespace tw::autoscheduler
