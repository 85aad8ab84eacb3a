// What can be checked only once every step is in: how the Funcs' loops nest.
#pragma once

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Checks every compute_with, compute_at and stage. A Func that shares another's loops takes its
/// placement.
void resolve_nesting(Draft& draft);

/// Whether `func` is computed inside the loop of `site`, once the nesting is resolved.
[[nodiscard]] bool lies_inside(Draft& draft, const std::string& func, const Site& site);

}  // namespace tw::sched
