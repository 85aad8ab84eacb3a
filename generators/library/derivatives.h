// Records in a plan which of its pipelines are the two passes of a gradient.
#pragma once

#include <vector>

#include "generators/library/build.h"

namespace tw::library {

/// Fills `plan.derivatives`, and makes a pipeline and its passes share one copy of their Weights.
/// Those of an imported model are left to `attach_models`.
void attach_derivatives(const std::vector<PipelineSource>& sources, runtime::Plan& plan);

/// Returns the derivative of which `pipeline` is a pass, or null.
[[nodiscard]] const runtime::Derivative* derivative_with(const runtime::Plan& plan,
                                                         const std::string& pipeline);

}  // namespace tw::library
