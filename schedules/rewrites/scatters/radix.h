// Sorts the keys of a scatter.
#pragma once

#include "dsl/ops/sort.h"
#include "schedules/rewrites/scatters/sketch.h"

namespace tw::sched::scatters {

/// Returns `keys` in a stable order along their last axis, which the results may extend by keys
/// that no place has. The work of a long sort on a GPU is linear in the number of keys.
[[nodiscard]] Sorted sorted_keys(const Sketch& sketch, const Tensor& keys, bool on_gpu);

}  // namespace tw::sched::scatters
