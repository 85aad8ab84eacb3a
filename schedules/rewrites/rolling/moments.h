// Computes a variance in one pass, by Chan's parallel form of Welford's algorithm, which merges
// tuples of (count, mean, sum of squared deviations). It subtracts only means, so it stays accurate
// when the mean is much larger than the standard deviation.
#pragma once

#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched::rolling {

struct Moments {
  std::vector<ir::Expr> terms;
  ir::Combiner combiner;
};
[[nodiscard]] Moments moments_of(const ir::Expr& value, const std::vector<ir::Symbol>& over);
/// Whether `combiner` is one that moments_of makes.
[[nodiscard]] bool is_of_moments(const ir::Combiner& combiner);

/// Returns the sum of (value - centre)^2, given the (count, mean, squares) that moments_of reduces.
[[nodiscard]] ir::Expr squares_about(const ir::Expr& centre, const std::vector<ir::Expr>& moments);

}  // namespace tw::sched::rolling
