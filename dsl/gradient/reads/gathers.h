// The adjoint of a read as a gather: each element of the destination sums what is sent to it.
#pragma once

#include <vector>

#include "dsl/gradient/reads/solver.h"
#include "dsl/gradient/reads/transpose.h"

namespace tw::ir::adjoint {

/// The points of the reader's domain that read the element at the destination's axes.
[[nodiscard]] std::vector<Solution> readers_of(const Builder& builder, const Contribution& from,
                                               const Destination& to);

/// The gradient at the points of `solution`, and 0 where its conditions fail.
[[nodiscard]] Masked gradient_at(const Masked& gradient, const Solution& solution);

/// Returns the value to add at the destination's axes, and defines the sums that it needs.
/// `readers` is the result of readers_of.
[[nodiscard]] Expr gathered(Builder& builder, const Contribution& from, const Destination& to,
                            const std::vector<Solution>& readers);

}  // namespace tw::ir::adjoint
