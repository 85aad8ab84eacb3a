#pragma once

#include <Halide.h>

#include "generators/cpu/halide/pipeline.h"

namespace tw::cpu {

struct ScheduledFuncs {
  Halide::Pipeline pipeline;
  std::vector<Halide::Argument> arguments;
};

/// Defines and schedules a Func for each array, and lists their arguments in `output` too.
///
/// Halide's bounds inference is left nothing to do. A Func has a dimension of extent 1 for each
/// loop around it, which is how its definition learns their values, and its own dimensions span
/// its shape. Its pure definition is empty, and each sweep is an update.
[[nodiscard]] ScheduledFuncs define_funcs(const Nest& nest, HalideOutput& output);

}  // namespace tw::cpu
