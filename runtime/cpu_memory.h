// Scratch memory for CPU kernels. They ask for the same few sizes over and over, and fresh pages
// are slow, so each thread keeps some of what it releases.
#pragma once

#include <cstddef>

namespace tw::runtime {

/// Aligned to 64 bytes and readable a little past both ends, as Halide requires. Null on failure.
[[nodiscard]] void* allocate_scratch(std::size_t bytes);
void release_scratch(void* memory);

}  // namespace tw::runtime
