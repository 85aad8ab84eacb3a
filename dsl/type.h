// The element types, and a table of facts about each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tw {

/// An element type. tf32 is stored as f32; it marks values that tensor cores may round. f8e4m3 and
/// f8e5m2 are PyTorch's float8_e4m3fn, which has no infinity, and float8_e5m2.
// clang-format off
enum class Type : std::uint8_t {
  boolean, u8, i8, i16, i32, i64, f16, bf16, tf32, f32, f64, u16, u32, f8e4m3, f8e5m2
};
// clang-format on

namespace ir {

struct TypeFacts {
  Type type;
  std::string_view name;
  int bytes;
  bool is_float;
  Type arithmetic;  ///< See arithmetic_type.
  int rank;         ///< In promotion, a type of higher rank wins.
  int fraction_bits = 0;
};
[[nodiscard]] std::span<const TypeFacts> all_types();

[[nodiscard]] int bytes_of(Type type);
[[nodiscard]] bool is_float(Type type);
/// Whether `type` is u8, u16 or u32.
[[nodiscard]] bool is_unsigned(Type type);
/// Whether `type` is f8e4m3 or f8e5m2.
[[nodiscard]] bool is_float8(Type type);
/// The bits that a float has after the binary point: 7 for bf16.
[[nodiscard]] int fraction_bits(Type type);
/// The type that arithmetic on `type` is done in: f32 for the shorter floats, else `type` itself.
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
