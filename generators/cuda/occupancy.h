// How many blocks of a kernel share a multiprocessor.
#pragma once

#include <optional>

#include "schedules/tile/program.h"

namespace tw::cuda {

/// How many blocks of a persistent kernel one multiprocessor is to hold.
[[nodiscard]] int residents(const tile::Kernel& kernel);

/// How many ptxas must leave registers for. Nothing leaves that to ptxas.
[[nodiscard]] std::optional<int> promised_residents(const tile::Kernel& kernel);

}  // namespace tw::cuda
