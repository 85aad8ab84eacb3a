// Adds the software prefetches that the hardware cannot make by itself. Both must run after
// guard_reads.
#pragma once

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// In a kernel that makes several passes over each row, such as a softmax, only the first pass
/// reads from memory, which then sits idle. This makes a later pass prefetch the row of the next
/// task.
void prefetch_next_rows(Nest& nest);

/// Where a sweep gathers rows from a large table, as `table(ids(k), j)` does, prefetches
/// `table(ids(k + 16), j)`.
void prefetch_gathered_rows(Nest& nest);

}  // namespace tw::cpu
