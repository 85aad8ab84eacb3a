// The rules by which an algorithm changes its own derivative: Op::differentiate_as in expressions,
// and Program::custom_gradients. They change no value, so they are removed before scheduling.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir {

/// Returns the float `value` with the derivative of the float `like`.
[[nodiscard]] Expr make_differentiated_as(const Expr& value, const Expr& like);
/// Returns `value` with no derivative. An integer or a constant is returned as it is.
[[nodiscard]] Expr make_stopped(const Expr& value);
[[nodiscard]] bool is_stopped(const Expr& value);

[[nodiscard]] bool has_gradient_rules(const Program& program);
[[nodiscard]] Expr without_gradient_rules(const Expr& value);
/// Also removes the Funcs that only the rules read.
[[nodiscard]] Program without_gradient_rules(Program program);

/// All the inputs and Funcs that `custom` names.
[[nodiscard]] std::vector<std::string> tensors_of(const CustomGradient& custom);
void rename_tensors(CustomGradient& custom,
                    const std::function<std::string(const std::string&)>& rename);

/// Throws AlgorithmError unless each custom gradient links float tensors of equal ranks.
void check_custom_gradients(const Program& program);

}  // namespace tw::ir
