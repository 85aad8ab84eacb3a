// The adjoint of a read within a segment, which Axis::between writes as
//
//   total(s) = sum(k < M: select(k < end(s) - start(s), x(start(s) + k), 0))
//
// Scattering that back would take a step for every pair (s, k). Instead, each position m = start(s)
// + k sums over the segments that may hold it. Those run from the first segment that ends after m
// to the last that starts at or before m. If the segments are in order, that is one segment.
#pragma once

#include <optional>

#include "dsl/gradient/reads/transpose.h"

namespace tw::ir::adjoint {

/// If `from` is such a read, returns an equal contribution whose domain has the positions m. `stem`
/// names the Funcs that find the segments of each position.
[[nodiscard]] std::optional<Contribution> by_position(Builder& builder, const Contribution& from,
                                                      const std::string& stem);

}  // namespace tw::ir::adjoint
