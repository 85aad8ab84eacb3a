// The parts of the runtime that go into every C library. The compiler carries them inside itself,
// so that it needs no file beside it wherever it is installed.
#pragma once

#include <string_view>

namespace tw::library::embedded {

/// The runtime and what it uses of the C++ standard library, as one relocatable object.
[[nodiscard]] std::string_view runtime_object();
/// Whether the runtime's object needs -lstdc++, because the toolchain had no libstdc++.a to merge
/// into it.
[[nodiscard]] bool needs_cxx_library();
/// An archive of stand-ins for glibc's shared libraries. See glibc_stubs.sh.
[[nodiscard]] std::string_view glibc_stubs();
/// The text of runtime/c_types.h and of runtime/c_entry.h.
[[nodiscard]] std::string_view c_types();
[[nodiscard]] std::string_view c_entry();

}  // namespace tw::library::embedded
