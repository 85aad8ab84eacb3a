// Limits inlining, so that a long chain of Funcs neither overflows the compiler's stack nor makes
// its indices grow exponentially.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::sched {

/// The deepest expression that inlining may create, counted in operations and Funcs.
inline constexpr int kDeepestInlining = 1000;
/// The most symbols, divisions and remainders that inlining may put in the indices of one read. A
/// reshape of a transpose repeats the indices that it is given, so each such view doubles them.
inline constexpr int kLargestInlinedIndices = 200;

/// Returns the Funcs whose inlining would exceed one of these limits, and the butterflies, a chain
/// of which would grow exponentially. They are never inlined, which cuts the chain there.
[[nodiscard]] std::set<std::string> funcs_that_cut_long_chains(const ir::Program& program);

}  // namespace tw::sched
