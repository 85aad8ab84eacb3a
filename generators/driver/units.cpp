#include "generators/driver/units.h"

#include <fmt/core.h>

#include "dsl/ir/text.h"

namespace tw::driver {

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-2) return fmt::format("{:.1f} ms", seconds * 1e3);
  return fmt::format("{:.1f} us", seconds * 1e6);
}

std::string count_text(double count, const char* unit) {
  for (const char* prefix : {"", "k", "M", "G"}) {
    if (count < 999.5) return fmt::format("{:.3g} {}{}", count, prefix, unit);
    count /= 1e3;
  }
  return fmt::format("{:.3g} T{}", count, unit);
}

std::string sizes_text(const ir::Program& program) {
  if (program.dims.empty()) return "";
  return " at " + ir::join(program.dims, [&](const ir::Symbol& dim) {
           return fmt::format("{} = {}", dim.name(), program.typical_sizes.at(dim.name()));
         });
}

}  // namespace tw::driver
