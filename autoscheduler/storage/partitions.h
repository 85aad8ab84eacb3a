// Decides which Funcs are stored in shards, on a GPU (see the verb `partition`).
//
// A transposed convolution selects among its phases, and a concatenation among its parts. As shards
// these are written in place by the kernels that compute them, with the pointwise Funcs that
// follow.
#pragma once

#include "schedules/step.h"

namespace tw::autoscheduler {

/// The steps that make shards, for a pipeline with no given steps, producers first. `scheduled` is
/// that pipeline with no steps applied.
[[nodiscard]] sched::Steps partitions_for(const sched::Scheduled& scheduled);

}  // namespace tw::autoscheduler
