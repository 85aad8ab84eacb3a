// The parts of the runtime that go into every C library. The compiler carries them inside itself,
// so that it needs no file beside it wherever it is installed.
#pragma once

#include <string_view>

namespace tw::library::embedded {

/// The runtime and what it uses of the C++ standard library, as one relocatable object.
[[nodiscard]] std::string_view runtime_object();
/// Whether that object still needs -lstdc++: the toolchain had no static copy to put in.
[[nodiscard]] bool needs_cxx_library();
/// runtime/c_types.h and runtime/c_entry.h.
[[nodiscard]] std::string_view c_types();
[[nodiscard]] std::string_view c_entry();

}  // namespace tw::library::embedded
