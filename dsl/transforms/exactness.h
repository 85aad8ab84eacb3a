// Finds the places where a small rounding error would become a large error, and forbids fast math
// on the way to them.
//
// A back end may drop a `narrow`, fuse a multiply with an add, and approximate a division or an
// exponential. Each of these moves a value by a few units in the last place, which is harmless
// until the value reaches a discontinuous operation. For example, if a / b is computed as
// a * (1 / b), then floor(41 / 41) is 0. This transform walks backward from every such operation,
// through any number of Funcs, and disables those optimisations along the way.
#pragma once

#include <functional>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir {

/// Where the readers of a Func find its values under a schedule.
enum class ValueHome : std::uint8_t {
  recomputed,  ///< The Func is inlined, so each reader computes the values.
  in_memory,   ///< All readers load the values, rounded to the Func's type.
  in_tiles,    ///< Some readers may see the values rounded, and others not.
};

/// Turns each `narrow` that has to round into a `cast`, and sets `is_exact` on each operation that
/// has to be computed as written. The transform is idempotent. Its rules are:
///
///   - All that feeds a comparison, a rounding to a whole number, a cast to an integer or to an
///     8-bit float, or a bit cast is exact.
///   - So is all that feeds a root, a logarithm or a fractional power of a value that may be
///     negative, since those jump to NaN below 0.
///   - A `narrow` that feeds a test for NaN or infinity rounds, since rounding can overflow.
///   - An exponential that feeds a logarithm keeps its subnormal results.
///   - A value with several readers is rounded for all of them if any could see it rounded.
///
/// The walk ends at a 16-bit operand of a matmul, which it rounds. A language model that ends in an
/// argmax thus keeps the fast forms in all of its layers.
void require_exactness(Program& program,
                       const std::function<ValueHome(const std::string&)>& home_of);

/// Whether `value` is a `cast` that require_exactness made out of a `narrow`. It has `is_exact`
/// set.
[[nodiscard]] bool is_forced_rounding(const Expr& value);

}  // namespace tw::ir
