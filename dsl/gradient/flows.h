// Finds which results depend on which arguments in a way that a gradient follows. PyTorch decides
// by the same rule whether a result requires a gradient, and which `.grad` stay None.
#pragma once

#include <map>
#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir {

/// For the Func of each output, returns the inputs and scalars from which a path of float values
/// leads to it, with no stop_gradient on the way. The derivative along that path may be zero, as
/// that of `floor` is. `program` has its rules for gradients.
[[nodiscard]] std::map<std::string, std::set<std::string>> differentiable_sources(
    const Program& program);

}  // namespace tw::ir
