#pragma once

#include <functional>
#include <vector>

#include "generators/library/parallel.h"

namespace tw::driver {

/// Calls `run` with each number below `count`, as library::run_in_parallel runs its tasks.
inline void for_each_in_parallel(std::size_t count, int jobs,
                                 const std::function<void(std::size_t)>& run) {
  std::vector<std::function<void()>> work;
  while (work.size() < count) work.emplace_back([&run, n = work.size()] { run(n); });
  library::run_in_parallel(work, jobs);
}

}  // namespace tw::driver
