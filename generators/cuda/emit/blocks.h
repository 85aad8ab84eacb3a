#pragma once

#include "generators/cuda/emit/context.h"

namespace tw::cuda {

/// Prints what the whole block runs: the names of a thread's place and of the shared tiles, and
/// then the kernel's operations.
void emit_body(Context& context);

/// Writes `const int name = value;`, unless nothing uses it.
void define(Context& context, const ir::Symbol& symbol, const std::string& value);

}  // namespace tw::cuda
