// The joint program: a pipeline's forward pass and its gradient in one program. tw::gradient keeps
// only the gradient's outputs, and pair.h cuts it into a forward and a backward pipeline.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dsl/gradient.h"
#include "dsl/ir/program.h"

namespace tw::ir {

struct Joint {
  /// Its inputs are the primal's, and then the results' gradients. Its outputs are the primal's,
  /// updates included, and then the gradients.
  Program annotated;
  Program program;  ///< `annotated` without its rules for gradients.
  GradientNames result_gradients;
  GradientNames gradients;
  std::vector<std::string> unreached;
  /// Funcs that the backward pass must compute itself, although they read no gradient. Their values
  /// are compared for equality with values that it computes, and two pipelines may round
  /// differently.
  std::set<std::string> unsaved;
};

/// See tw::gradient for `wrt` and `of`. Throws AlgorithmError if they name nothing that has a
/// gradient, or if the program cannot be differentiated.
[[nodiscard]] Joint joint_program(const Program& annotated, const std::vector<std::string>& wrt,
                                  const std::vector<std::string>& of);

/// The Funcs that only the backward pass can compute. Any other Func may be saved.
[[nodiscard]] std::set<std::string> backward_funcs(const Joint& joint);

/// Returns `tensors` and the Funcs that depend on them.
[[nodiscard]] std::set<std::string> with_dependants(const Program& program,
                                                    std::set<std::string> tensors);

}  // namespace tw::ir
