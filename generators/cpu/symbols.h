#pragma once

#include <string>
#include <string_view>

namespace tw::cpu {

/// The ELF object `object` with every symbol that it defines hidden but `entry`, and with
/// "halide_" at the start of a name changed to "tw_cpu_". An application can then link it beside
/// Halide pipelines of its own.
[[nodiscard]] std::string hide_symbols(std::string object, std::string_view entry);

/// The object of hooks.c.
[[nodiscard]] std::string hooks_object();

}  // namespace tw::cpu
