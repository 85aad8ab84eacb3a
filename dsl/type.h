#pragma once

#include <cstdint>
#include <string_view>

namespace tw {

/// An element type. tf32 is stored as f32; it marks values that tensor cores may round.
enum class Type : std::uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, tf32, f32, f64 };

namespace ir {

[[nodiscard]] int bytes_of(Type type);
[[nodiscard]] bool is_float(Type type);
/// The type that arithmetic on `type` is done in: f32 for f16, bf16 and tf32, else `type` itself.
[[nodiscard]] Type arithmetic_type(Type type);
/// "bf16", "i32", "bool".
[[nodiscard]] std::string_view name_of(Type type);
/// The inverse of name_of. Throws Error, listing the types, on any other text.
[[nodiscard]] Type parse_type(std::string_view name);

}  // namespace ir
}  // namespace tw
