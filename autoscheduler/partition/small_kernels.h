// Finds the small kernels around writes in place that can share a launch (gpu/shared_launch.h), and
// so must go into one part. A language model has several for each layer: it writes keys and values
// into its cache, counts its tokens, and may save and restore what it overwrites.
#pragma once

#include <map>
#include <string>

#include "autoscheduler/storage/storage.h"

namespace tw::autoscheduler {

/// `eldest` maps each home to the first home of its part. This merges parts that have only small
/// maps, if no dependency orders them.
void join_small_kernels(const sched::Scheduled& scheduled, const Storage& storage,
                        std::map<std::string, std::string>& eldest);

}  // namespace tw::autoscheduler
