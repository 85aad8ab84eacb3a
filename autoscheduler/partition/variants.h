// Specialises a pipeline with dynamic shapes into variants, which are chosen by size at run time.
#pragma once

#include <vector>

#include "schedules/tile/lower/lower.h"
#include "schedules/variants.h"

namespace tw::autoscheduler {

/// Like sched::variants, but adds variants for a GPU target that the schedule has no steps for. If
/// a row length is dynamic, one variant serves the calls whose rows allow 16-byte accesses. Up to
/// two more split those calls by ranges of one dim, where the cost model prefers other schedules.
[[nodiscard]] std::vector<sched::Variant> variants(const ir::Program& program,
                                                   const Schedule& schedule,
                                                   const sched::Target& target,
                                                   const tile::ForEach& for_each);

}  // namespace tw::autoscheduler
