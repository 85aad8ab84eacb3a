// Plans a chain (see analysis/chains.h), such as flash attention, as one kernel.
#pragma once

#include "autoscheduler/analysis/chains.h"
#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// Schedules for the chain's Funcs. The other planners schedule any Func that these leave at root.
[[nodiscard]] Offers chain_offers(const sched::Scheduled& scheduled, const Chain& chain);

/// The steps that store and lay out the chain's Funcs as if they were no chain.
[[nodiscard]] sched::Steps stored_apart(const sched::Scheduled& scheduled, const Chain& chain);

/// A time that separate kernels cannot beat: that of storing a producer in 16 bits, and loading it.
[[nodiscard]] double least_seconds_apart(const sched::Scheduled& scheduled, const Chain& chain);

}  // namespace tw::autoscheduler::gpu
