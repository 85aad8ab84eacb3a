#pragma once

#include <filesystem>

#include "generators/library/build.h"

namespace tw::library {

/// Writes NAME.plan and `built.files`, which is all that `tw.load` needs. Makes the folder if need
/// be. Each file appears whole or not at all. Throws BuildError.
void save_plan(const Built& built, const std::filesystem::path& folder);

/// Links libNAME.so and libNAME.a into the folder. Throws BuildError, for one if the host has no C
/// compiler or binutils, or if every target is emulated: the C libraries hold no emulator.
void save_c_libraries(const Built& built, const std::filesystem::path& folder);

/// Whether `built` has a target that the C libraries can run.
[[nodiscard]] bool has_native_target(const Built& built);

}  // namespace tw::library
