// Unrolls the loop over a butterfly's results after Halide has done everything else.
//
// Halide unrolls a loop before it looks for common subexpressions, and then looks within one store
// at a time. Each of a butterfly's results would so get its own copy of the shared loads and
// arithmetic, for LLVM to merge again if it can. Unrolled last, the loop keeps one copy:
//
//   for q: y[q] = let a = x[0], b = x[1] in select(q == 0, a + b, a - b)
//     =>   let a = x[0], b = x[1];  y[0] = a + b;  y[1] = a - b
#pragma once

#include <Halide.h>

#include <set>
#include <string>

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// Whether the sweep's loop number `n` is unrolled, has at most the vector loop inside it, and only
/// selects among values: no read uses it, and the sweep does not read what it writes.
[[nodiscard]] bool only_selects(const Array& array, const Sweep& sweep, std::size_t n);

/// Makes `pipeline` unroll the serial loops whose RVars have the names `loops`.
void unroll_late(Halide::Pipeline& pipeline, std::set<std::string> loops);

}  // namespace tw::cpu
