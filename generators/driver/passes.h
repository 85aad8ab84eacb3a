// Turns a job that asks for a gradient into the jobs of its forward and backward passes, which are
// then built, tuned and explained like any others.
#pragma once

#include <string>
#include <vector>

#include "generators/driver/options.h"

namespace tw::driver {

/// Returns the jobs that stand for `job`: the pipeline itself, unless its request drops it, and
/// then the forward and the backward pass, if it has a request. Throws AlgorithmError if the
/// pipeline cannot be differentiated, and BuildError if the request names a tensor that can have no
/// gradient.
[[nodiscard]] std::vector<Job> with_passes(const Job& job);

/// The inputs and weights that a request differentiates by default: those of a float type on which
/// a result depends, except a model's constants and what the pipeline updates.
[[nodiscard]] std::vector<std::string> differentiable_inputs(const Job& job);

/// The name of the user's pipeline, also for the job of one of its passes.
[[nodiscard]] const std::string& name_of(const Job& job);

}  // namespace tw::driver
