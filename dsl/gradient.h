// Gradients: reverse-mode differentiation of a pipeline, and the ways in which an algorithm can
// change its own derivative. docs/gradients.md describes them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dsl/pipeline.h"
#include "dsl/tensor.h"

namespace tw {

/// Returns the pipeline of the gradients. It takes the inputs of `pipeline` and then d_RESULT for
/// each result in `of`. It gives d_NAME for each name in `wrt`, and updates nothing.
///
/// By default, `wrt` lists all float Inputs and Weights. It may also name Scalars. By default, `of`
/// lists the float results that are not updates, or else those that are.
[[nodiscard]] Pipeline gradient(const Pipeline& pipeline, const std::vector<std::string>& wrt = {},
                                const std::vector<std::string>& of = {});

/// Pairs of a tensor's name and the name of its gradient.
using GradientNames = std::vector<std::pair<std::string, std::string>>;

/// A forward and a backward pass that share saved tensors.
struct GradientPair {
  /// It has the original's arguments. It gives the original's results and updates, and then
  /// `saved`.
  Pipeline forward;
  /// Each of its arguments has the name of an argument of `forward`, of a result of `forward`, or
  /// of one of `result_gradients`. It gives `gradients`.
  Pipeline backward;
  std::vector<std::string> saved;
  GradientNames result_gradients;
  GradientNames gradients;
  /// The names in `wrt` on which no result depends. Their gradients are zeros.
  std::vector<std::string> unreached;
};

/// `saved` names the Funcs that the forward pass stores. The backward pass computes again whatever
/// else it needs. autoscheduler/gradient_pair.h has an overload that chooses them.
[[nodiscard]] GradientPair gradient_pair(const Pipeline& pipeline,
                                         const std::vector<std::string>& wrt,
                                         const std::vector<std::string>& of,
                                         const std::vector<std::string>& saved);

/// Returns `x`, which a gradient treats as a constant.
[[nodiscard]] Expr stop_gradient(const Operand& x);

/// Returns `value`, but with the derivative of `like`. This is a straight-through estimator:
///   differentiate_as(round(x(i)), x(i))
[[nodiscard]] Expr differentiate_as(const Operand& value, const Operand& like);

/// Given the gradient of each result, returns the gradient of each argument that has one.
using Backward = std::function<std::vector<std::optional<Func>>(const std::vector<Func>&)>;

/// Gives the defined Funcs `results` a gradient of the user's own, in place of the derivative of
/// their definitions. `backward` is called at once, and its Funcs may read any tensors.
void custom_gradient(const std::vector<Func>& results, const std::vector<Tensor>& arguments,
                     const Backward& backward, const Caller& caller = {});

}  // namespace tw
