// Rewrites the scores that a backward pass recomputes in terms of one statistic for each row.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir::algebra {

/// Wherever the backward divides an exponential of scores by its own row's total, it reads
///   total_log(i) = (peak(i) + log(total(i))) * log2(e)
///   total_share(i, j) = exp2(dot(i, j) * scale * log2(e) - total_log(i))
/// instead. Common factors are then taken out, and constant ones move out of the matmuls that
/// follow, which leaves attention with `total_share * (d_p - row)`.
///
/// A logarithm in float32 would lose the total beside a huge bias, such as a mask of -1e9, and is
/// too coarse for float32 scores. Such scores get `exp(s - total_base) * total_inverse`.
///
/// `backward` holds the tensors that depend on a given gradient.
void fold_normalisers(Program& joint, std::set<std::string>& backward);

}  // namespace tw::ir::algebra
