// Checks the indices that come straight from inputs, before any input is written.
//
// The kernels check their own indices as they run, which is too late for a kernel that writes into
// an input. So a pipeline with updates checks such indices once more, at its start. The bounds of
// x(start + t) are two conditions on `start`. Other checks go into one reduction for the whole
// pipeline, which gives the number of a check that fails, or 0.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "schedules/rewrites/stores/plan.h"

namespace tw::sched {

/// The name of the reduction.
inline constexpr const char* kFailedCheck = "tilewright_failed_check";

struct IndexChecks {
  /// Conditions on no axis, which all hold if every index that comes straight from inputs is valid.
  std::vector<ir::Requirement> guards;
  /// The Funcs that check other indices, such as the result of an argmax.
  std::set<std::string> late;
};

/// Finds no checks unless the program has an update that has no guards yet.
[[nodiscard]] IndexChecks hoist_index_checks(ir::Program& program,
                                             const std::set<std::string>& never_inlined,
                                             StorePlan& plan);

/// Puts `func`, whose name is one of the compiler's own, first in the program and at root. Returns
/// a read of it.
ir::Expr add_reserved_scalar(ir::Program& program, const ir::Definition& func, StorePlan& plan);

}  // namespace tw::sched
