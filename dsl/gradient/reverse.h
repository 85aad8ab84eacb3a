// Reverse mode over a whole program: it orders the Funcs, finds those that vary, and differentiates
// each in turn, from the results back to the inputs.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dsl/gradient/joint.h"

namespace tw::ir::adjoint {

/// A result that is given a gradient.
struct Seed {
  std::string result;  ///< The gradient is named after this Func.
  std::string func;    ///< The Func whose gradient it is. For an update, that is the whole input.
};

/// Fills all of the Joint but `program`, and does not check it. `wrt` describes a scalar as an
/// input of rank 0. No gradient flows through the Funcs `constants`.
[[nodiscard]] Joint reverse_mode(const Program& primal, const std::vector<InputTensor>& wrt,
                                 const std::vector<Seed>& seeds,
                                 const std::set<std::string>& constants);

}  // namespace tw::ir::adjoint
