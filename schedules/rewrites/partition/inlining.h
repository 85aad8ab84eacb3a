// Brings the selects of inlined Funcs into the Func that is about to be partitioned.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Substitutes into `value` the inlined Funcs that have cases along `axes`, and adds their names to
/// `inlined`. Other Funcs stay as reads, so a schedule can still place them.
[[nodiscard]] ir::Expr with_cases_inlined(const Draft& draft, const ir::Expr& value,
                                          const std::vector<ir::Symbol>& axes,
                                          std::set<std::string>& inlined);

/// Removes those of `candidates` that nothing reads any more.
void drop_if_unread(Draft& draft, const std::set<std::string>& candidates);

}  // namespace tw::sched
