// Which Funcs must come before which.
#pragma once

#include <string>
#include <vector>

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Sorts the definitions so that producers come first, Funcs that share loops are neighbours, and
/// an update follows the readers of its input.
void order_definitions(Draft& draft);

/// The Funcs and inputs that must be there when `func` is computed: those of Draft::operands_of,
/// and those that its update's offsets read.
[[nodiscard]] std::vector<std::string> needs_of(const Draft& draft, const std::string& func);

}  // namespace tw::sched
