// Cuts a joint program into a forward and a backward pipeline.
#pragma once

#include <string>
#include <vector>

#include "dsl/gradient/joint.h"

namespace tw::ir {

/// The backward pass takes the Funcs `saved` from the forward pass, and computes again whatever
/// else it reads. A name that it does not read is ignored. Throws AlgorithmError if a name is not a
/// Func that can be saved.
///
/// A Func that cannot be a result is saved through a copy: NAME_saved for an update or a Func of a
/// scan's step, NAME_0 and so on for a tuple, and NAME_old for an input that is updated.
[[nodiscard]] GradientPair cut(const Joint& joint, const std::vector<std::string>& saved);

}  // namespace tw::ir
