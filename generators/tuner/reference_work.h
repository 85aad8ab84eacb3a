// Estimates how much the reference interpreter must compute for one element of a result.
#pragma once

#include "dsl/ir/program.h"

namespace tw::tuner {

/// The elements and the terms of reductions that one element of each output depends on. An element
/// of a matmul needs K terms, and the mean of a matmul needs M * N * K. The interpreter computes an
/// in-place update whole.
[[nodiscard]] double terms_for_a_sample(const ir::Program& program);

}  // namespace tw::tuner
