// Plans flash attention, and any other chain of two sums (see chain.h), as one kernel.
#pragma once

#include "autoscheduler/gpu/common/common.h"
#include "autoscheduler/storage/claims.h"

namespace tw::autoscheduler::gpu {

/// The GPU's GroupFinder: lists the Funcs of each chain.
[[nodiscard]] std::vector<std::vector<std::string>> chain_claims(const sched::Scheduled& scheduled);

/// Schedules for the claim's Funcs, with their predicted times. The other planners schedule any
/// Func that these leave at root, and offer rival candidates only if Offers::saves_memory is false.
[[nodiscard]] Offers chain_offers(const sched::Scheduled& scheduled, const Claim& claim);

}  // namespace tw::autoscheduler::gpu
