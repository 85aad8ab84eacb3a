// Finds arithmetic that neighbouring elements share. A function of `i / 4`, such as a call of
// Philox, need be computed only once by code that holds four neighbours.
#pragma once

#include "dsl/index/index.h"

namespace tw::autoscheduler {

inline constexpr int kLongestSharedRun = 8;

/// Returns the largest power of two n, up to kLongestSharedRun, such that `index` is constant over
/// each aligned run of n positions of `axis`. It is 4 for `(8 * i + j) / 4` along j.
[[nodiscard]] int shared_run(const ir::Index& index, const ir::Symbol& axis);

}  // namespace tw::autoscheduler
