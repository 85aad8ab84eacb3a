// Analyses of gathers: reads whose index comes from data, and is bounds-checked at run time.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched {

/// Returns the Funcs that must not be inlined, because inlining would change which gather indices
/// are reported as out of range. With x of size 8, and y(i) = f(ids(i)):
///   f(j < 8) = 2 * x(j)   may be inlined: x checks ids(i) just as f would
///   f(j < 4) = 2 * x(j)   may not: ids(i) == 5 would pass
[[nodiscard]] std::set<std::string> funcs_that_check_gathers(const ir::Program& program);

struct CheckedIndex {
  ir::Expr read;
  ir::Index index;
};
/// The indices from data in `value` that may be out of range, and so are checked at run time.
[[nodiscard]] std::vector<CheckedIndex> checked_indices(const ir::Program& program,
                                                        const ir::Expr& value);

/// Whether `value` contains a gather that may be out of range. It does not look into the Funcs that
/// `value` reads.
[[nodiscard]] bool checks_an_index(const ir::Program& program, const ir::Expr& value);

}  // namespace tw::sched
