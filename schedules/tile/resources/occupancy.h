// Occupancy: how many blocks of a kernel are resident on one multiprocessor.
#pragma once

#include <optional>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// How many blocks fit on a multiprocessor, if each thread takes `registers`.
[[nodiscard]] int resident_blocks(const Kernel& kernel, std::int64_t registers);
/// The number of resident blocks per multiprocessor that a persistent kernel's grid is sized for.
[[nodiscard]] int resident_blocks(const Kernel& kernel);

/// The second argument of __launch_bounds__: the number of resident blocks for which ptxas must
/// leave registers. Empty if ptxas is free to choose.
[[nodiscard]] std::optional<int> promised_resident_blocks(const Kernel& kernel);

}  // namespace tw::tile
