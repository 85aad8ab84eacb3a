// Quantities as people read them.
#pragma once

#include <string>

#include "dsl/ir/program.h"

namespace tw::driver {

[[nodiscard]] std::string time_text(double seconds);                   ///< "48.3 us"
[[nodiscard]] std::string count_text(double count, const char* unit);  ///< "67.1 MB"
/// " at M = 8192, N = 512", or nothing if every size is fixed.
[[nodiscard]] std::string sizes_text(const ir::Program& program);

}  // namespace tw::driver
