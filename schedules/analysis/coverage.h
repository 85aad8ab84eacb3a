// Whether a read takes every element of a tensor, as a Func that `store_root` keeps must be taken.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// If `index` is a row-major flattening of some axes that covers `extent` exactly, returns those
/// axes, outermost first: {i} for `i`, and {i, j} for `8 * i + j` where j has extent 8.
[[nodiscard]] std::optional<std::vector<ir::Symbol>> merged_axes(const ir::Index& index,
                                                                 const ir::Index& extent);

/// Whether one of `values`, which are over the axes of `reader`, provably reads every element of
/// `producer`: in place, transposed, reshaped or broadcast.
[[nodiscard]] bool reads_all_of(const ir::Definition& reader, const std::vector<ir::Expr>& values,
                                const ir::Definition& producer);

/// Whether the tiles of `func` that its kernel computes provably add up to all of `func`.
[[nodiscard]] bool is_computed_whole(const Scheduled& scheduled, const std::string& func);

}  // namespace tw::sched
