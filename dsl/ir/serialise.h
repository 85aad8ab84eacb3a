// A program as versioned JSON. Expressions are rows of one table, so what was shared stays shared.
#pragma once

#include <string>
#include <string_view>

#include "dsl/ir/program.h"

namespace tw::ir {

/// Without its source locations, the text is the same wherever the program was written: a key for
/// caches and tuning records.
enum class Locations : std::uint8_t { keep, drop };

[[nodiscard]] std::string serialise(const Program& program, Locations locations = Locations::keep);

/// Checks the program again. Throws BuildError, naming `file`, if the text is damaged or newer.
[[nodiscard]] Program deserialise(std::string_view text, const std::string& file);

}  // namespace tw::ir
