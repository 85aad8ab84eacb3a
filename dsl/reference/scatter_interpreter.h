// Scatters in the reference interpreter.
#pragma once

#include <memory>

#include "dsl/reference/tape.h"

namespace tw::ir::reference {

/// Returns the Source of a Func that has a scatter. `initial` gives the Func's values before the
/// scatter. The first read runs the whole scatter, value by value in the order of its axes. It
/// throws Error for a position that is out of range, and for a false promise of distinct positions.
[[nodiscard]] std::unique_ptr<Source> scattered(const Definition& func,
                                                std::unique_ptr<Source> initial,
                                                const Environment& environment);

}  // namespace tw::ir::reference
