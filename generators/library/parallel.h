#pragma once

#include <functional>
#include <vector>

namespace tw::library {

[[nodiscard]] int usable_cores();

/// Runs the tasks on up to `jobs` threads, or with 0, one for each core that the process may use.
/// After a failure no more are started, and the exception of the earliest one is rethrown.
void run_in_parallel(const std::vector<std::function<void()>>& tasks, int jobs);

}  // namespace tw::library
