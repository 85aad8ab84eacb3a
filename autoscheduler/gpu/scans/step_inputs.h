// Finds the tensors of which a single-kernel scan reads a new slice in each time step. Those slices
// can be prefetched into shared memory.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/gpu/scans/scan_kernel.h"

namespace tw::autoscheduler::gpu {

struct StepInput {
  std::string reader;
  std::string tensor;
  std::int64_t bytes = 0;  ///< The size of the slice for one time step of one lane.
  bool runs_along_time = false;
};

[[nodiscard]] std::vector<StepInput> step_inputs_of(const sched::Scheduled& scheduled,
                                                    const ScanKernel& kernel);

}  // namespace tw::autoscheduler::gpu
