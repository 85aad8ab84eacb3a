// Recognises butterflies: Funcs that compute a few results together from the same few reads, as a
// pass of an FFT or of a sorting network does. This one orders the pairs of x:
//
//   low = minimum(x(i, 0), x(i, 1)), high = maximum(x(i, 0), x(i, 1))
//   pair(i, q) = select(q == 0, low, high)
//
// The butterfly's axis q only picks among the results. A thread that takes all positions of q loads
// and computes everything once, whereas inlining the Func would do all that again for each result.
#pragma once

#include <optional>
#include <string>

#include "dsl/ir/program.h"

namespace tw::sched {

/// If `func` is a butterfly, returns the name of the axis that picks among its results. A butterfly
/// is no reduction, has 2 to 32 results, and reads one tensor four times or more.
[[nodiscard]] std::optional<std::string> butterfly_axis(const ir::Definition& func);
[[nodiscard]] inline bool is_butterfly(const ir::Definition& func) {
  return butterfly_axis(func).has_value();
}

}  // namespace tw::sched
