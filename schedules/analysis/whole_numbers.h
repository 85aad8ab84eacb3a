// Bounds the values that are sure to be whole numbers, such as (byte >> 4) - 8, whatever their
// type.
#pragma once

#include <optional>

#include "dsl/ir/program.h"

namespace tw::sched {

/// The least and the greatest of `value`, if it is always a whole number below 2^40 in size. With a
/// `program`, the analysis looks into the Funcs that `value` reads.
[[nodiscard]] std::optional<ir::Range> whole_range(const ir::Expr& value,
                                                   const ir::Program* program = nullptr);

/// Whether `type` has every whole number of `range`.
[[nodiscard]] bool holds_range(Type type, const ir::Range& range);

}  // namespace tw::sched
