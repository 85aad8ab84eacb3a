// Numbers on the host: how each type rounds, and how it lies in memory.
#pragma once

#include <cstdint>

#include "dsl/type.h"

namespace tw::ir {

/// The nearest value of a float type, ties to even. Too large a value becomes infinite.
[[nodiscard]] double round_to(Type type, double value);
/// `value` wrapped into an integer type; for bool, whether it is not zero.
[[nodiscard]] std::int64_t wrap_to(Type type, std::int64_t value);
/// A float cut toward zero and wrapped into an integer type; for bool, whether it is not zero.
[[nodiscard]] std::int64_t truncate_to(Type type, double value);

[[nodiscard]] std::int64_t lowest_integer(Type type);
[[nodiscard]] std::int64_t highest_integer(Type type);

/// These read or write one element of any type at `address`, converting as a cast does.
[[nodiscard]] double load_real(Type type, const void* address);
[[nodiscard]] std::int64_t load_integer(Type type, const void* address);
void store_real(Type type, void* address, double value);
void store_integer(Type type, void* address, std::int64_t value);

}  // namespace tw::ir
