#pragma once

#include <string>

#include "generators/cuda/kernel.h"
#include "schedules/tile/program.h"

namespace tw::cuda {

/// Prints a tile program that has been through all passes, as a kernel named like `name`.
[[nodiscard]] Kernel emit(const tile::Kernel& program, const std::string& name);

}  // namespace tw::cuda
