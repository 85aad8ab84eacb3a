#include "generators/library/embedded.h"

// CMake defines the paths of the embedded files. They go in through .incbin, since the runtime's
// object is too large to be compiled from an array.
#define TILEWRIGHT_EMBED(name, path)                                                               \
  asm(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name##_start[], name##_end[]

TILEWRIGHT_EMBED(tw_runtime_object, TILEWRIGHT_RUNTIME_OBJECT);
TILEWRIGHT_EMBED(tw_glibc_stubs, TILEWRIGHT_GLIBC_STUBS);
TILEWRIGHT_EMBED(tw_c_types, TILEWRIGHT_RUNTIME_FOLDER "/c_types.h");
TILEWRIGHT_EMBED(tw_c_entry, TILEWRIGHT_RUNTIME_FOLDER "/c_entry.h");

namespace tw::library::embedded {

std::string_view runtime_object() { return {+tw_runtime_object_start, +tw_runtime_object_end}; }

bool needs_cxx_library() { return TILEWRIGHT_NEEDS_CXX_LIBRARY != 0; }

std::string_view glibc_stubs() { return {+tw_glibc_stubs_start, +tw_glibc_stubs_end}; }

std::string_view c_types() { return {+tw_c_types_start, +tw_c_types_end}; }

std::string_view c_entry() { return {+tw_c_entry_start, +tw_c_entry_end}; }

}  // namespace tw::library::embedded
