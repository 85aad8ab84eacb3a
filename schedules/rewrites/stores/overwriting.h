// Decides which scatters take over the buffer of the tensor that they start as.
//
// With new(t, d) = cache(t, d), and then new(start + n, d) = k(n, d), only the rows need be written
// if `new` lies in the buffer of `cache`. That destroys the old values, so every other reader of
// `cache` must run first. It cannot if it also needs `new`, and then `new` starts as a copy.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "schedules/rewrites/stores/plan.h"

namespace tw::sched {

/// Makes an update that only copies a scatter name the scatter itself.
void update_scatters_directly(ir::Program& program);

/// Returns those of `scatters` that overwrite an earlier scatter, or the input that they update.
/// Their writes must have been split off. The Funcs that must run before those writes stay at root.
[[nodiscard]] std::set<std::string> overwrite_in_place(ir::Program& program,
                                                       const std::vector<std::string>& scatters,
                                                       StorePlan& plan);

}  // namespace tw::sched
