#pragma once

#include <vector>

#include "schedules/variants.h"

namespace tw::autoscheduler {

/// As sched::variants. But where the schedule says nothing of a GPU, and rows have a length that is
/// known only at run time, calls whose rows allow 16-byte accesses get a variant of their own.
[[nodiscard]] std::vector<sched::Variant> variants(const ir::Program& program,
                                                   const Schedule& schedule,
                                                   const sched::Target& target);

}  // namespace tw::autoscheduler
