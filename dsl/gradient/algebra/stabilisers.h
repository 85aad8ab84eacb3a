// Proves that a maximum only keeps exponentials from overflowing, so that it needs no gradient.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir::algebra {

/// The maxima whose values no result depends on. In
///   peak = max(j, x)      weight = exp(x - peak)      y = weight / sum(j, weight)
/// adding t to `peak` multiplies both `weight` and its sum by exp(-t), which leaves y as it is. The
/// gradient of `peak` is then 0, but computing it would take two more passes over x, and give
/// noise.
///
/// `program` still has its gradient rules, since the proof fails if one of them cuts such a path.
[[nodiscard]] std::set<std::string> stabilisers_in(const Program& program);

}  // namespace tw::ir::algebra
