// A storage plan is a list of steps that says which tensors of a pipeline are stored, and in which
// layouts. This file writes the plan that the rules of storage/ give, and a few rivals to it.
#pragma once

#include <vector>

#include "autoscheduler/storage/storage.h"

namespace tw::autoscheduler {

/// The plan of the rules. `scheduled` is `program` after the steps `given`.
[[nodiscard]] sched::Steps storage_steps(const ir::Program& program,
                                         const sched::Scheduled& scheduled,
                                         const sched::Steps& given);

/// Plans that bend one or two rules throughout a pipeline for a GPU with no given steps. Some may
/// equal the plan of the rules, or each other.
[[nodiscard]] std::vector<sched::Steps> rival_storage_steps(const ir::Program& program,
                                                            const sched::Scheduled& scheduled);

/// The homes and uses of the Funcs once a plan has been applied.
[[nodiscard]] Storage storage_as_placed(const sched::Scheduled& scheduled, const Graph& graph);

}  // namespace tw::autoscheduler
