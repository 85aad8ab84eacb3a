// Counter-based random numbers. A number is a pure function of a seed, an offset and a position, so
// it is the same under every schedule and on every target, and can be computed again at will.
//
// Each pair of a seed and an offset names an independent stream, and `position` counts the elements
// of that stream from 0. All three are integers of up to 64 bits. Positions 4n to 4n + 3 share one
// call of Philox, so give neighbouring elements neighbouring positions.
#pragma once

#include <array>

#include "dsl/expr.h"

namespace tw {

/// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The words are converted to u32.
[[nodiscard]] std::array<Expr, 4> philox(const std::array<Expr, 4>& counter,
                                         const std::array<Expr, 2>& key, const Caller& where = {});

/// A random u32: word `position % 4` of Philox, with `position / 4` and `offset` as the counter and
/// `seed` as the key. Each of those gives its lower word first.
[[nodiscard]] Expr random_bits(const Operand& seed, const Operand& offset, const Operand& position);
/// A float that is uniform in [0, 1). An f64 takes the words at 2 * position and the next one.
[[nodiscard]] Expr random_uniform(Type type, const Operand& seed, const Operand& offset,
                                  const Operand& position);
/// A float from the standard normal distribution, by the Box-Muller transform.
[[nodiscard]] Expr random_normal(Type type, const Operand& seed, const Operand& offset,
                                 const Operand& position);

}  // namespace tw
