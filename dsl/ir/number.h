// Software rounding, loading and storing for every element type, including the short floats.
#pragma once

#include <cstdint>

#include "dsl/type.h"

namespace tw::ir {

/// Rounds `value` to the nearest value of a float type, ties to even. Overflow gives infinity,
/// or 448 in f8e4m3. An 8-bit float is reached by way of f32. Both rules are PyTorch's.
[[nodiscard]] double round_to(Type type, double value);
/// Wraps `value` around into an integer type. For bool, returns `value != 0`.
[[nodiscard]] std::int64_t wrap_to(Type type, std::int64_t value);
/// Truncates `value` toward zero and wraps it into an integer type. For bool, returns `value != 0`.
[[nodiscard]] std::int64_t truncate_to(Type type, double value);

[[nodiscard]] std::int64_t lowest_integer(Type type);
[[nodiscard]] std::int64_t highest_integer(Type type);

/// These read or write one element of any type at `address`, converting as a cast does.
[[nodiscard]] double load_real(Type type, const void* address);
[[nodiscard]] std::int64_t load_integer(Type type, const void* address);
void store_real(Type type, void* address, double value);
void store_integer(Type type, void* address, std::int64_t value);

}  // namespace tw::ir
