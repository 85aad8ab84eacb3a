#pragma once

#include <optional>
#include <vector>

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// The part of one dimension that an array holds: start <= position < start + extent.
struct Span {
  ir::Index start;   ///< Uses only the loops around the array.
  ir::Index extent;  ///< Uses no loop.
  /// Nothing from here on is needed. Set where the needed length has no useful bound.
  std::optional<ir::Index> end;
  bool covers_reads = false;  ///< Even those outside the Func, and in masked tails.
};
using Region = std::vector<Span>;

[[nodiscard]] Region whole_region(const ir::Definition& definition);

/// The span that holds each of `indices` while all loops but `fixed` run, if its length has a
/// bound that no loop changes.
[[nodiscard]] std::optional<Span> covering_span(const std::vector<ir::Index>& indices,
                                                const std::vector<ir::Symbol>& fixed);

/// What the sweeps of `nest` read of a Func in one iteration of the loops of `scope`. Throws
/// ScheduleError at `where` if one reads it from outside them.
[[nodiscard]] Region region_read(const Nest& nest, const ir::Definition& definition,
                                 const Scope& scope, const SourceLocation& where);

}  // namespace tw::cpu
