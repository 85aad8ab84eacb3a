// The element types, and a table of facts about each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tw {

/// An element type. tf32 is stored as f32; it marks values that tensor cores may round.
// clang-format off
enum class Type : std::uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, tf32, f32, f64, u16, u32 };
// clang-format on

namespace ir {

struct TypeFacts {
  Type type;
  std::string_view name;
  int bytes;
  bool is_float;
  Type arithmetic;  ///< See arithmetic_type.
  int rank;         ///< In promotion, a type of higher rank wins.
};
[[nodiscard]] std::span<const TypeFacts> all_types();

[[nodiscard]] int bytes_of(Type type);
[[nodiscard]] bool is_float(Type type);
/// Whether `type` is u8, u16 or u32.
[[nodiscard]] bool is_unsigned(Type type);
/// The type that arithmetic on `type` is done in: f32 for f16, bf16 and tf32, else `type` itself.
[[nodiscard]] Type arithmetic_type(Type type);
/// Whether `a` comes after `b` in the order of promotion: bool, integers by size, floats by size.
/// Of two integer types of one size, the signed one comes later.
[[nodiscard]] bool is_wider(Type a, Type b);
[[nodiscard]] Type wider_of(Type a, Type b);
/// "bf16", "i32", "bool".
[[nodiscard]] std::string_view name_of(Type type);
/// The inverse of name_of. Throws Error, listing the types, on any other text.
[[nodiscard]] Type parse_type(std::string_view name);

}  // namespace ir
}  // namespace tw
