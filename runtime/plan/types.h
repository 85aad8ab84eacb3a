// The types of elements, and all that the runtime knows about each.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tw::runtime {

/// Plans store these values, so a new type goes last. Only a tensor map has tf32: it reads f32, and
/// rounds it.
// clang-format off
enum class Type : std::uint8_t {
  boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, tf32, u16, u32, f8e4m3, f8e5m2
};
// clang-format on

struct TypeFacts {
  /// The values are DLPack's type codes.
  enum class Kind : std::uint8_t {
    integer = 0,
    natural = 1,
    real = 2,
    bfloat = 4,
    boolean = 6,
    e4m3 = 10,
    e5m2 = 12,
  };
  Type type;
  const char* name;
  int bytes;
  Kind kind;
  std::string_view in_safetensors;  ///< Empty for a type that no tensor has.
  const char* scalar_in_c;          ///< How a generated header passes a scalar.
};

// clang-format off
inline constexpr auto kTypeFacts = std::to_array<TypeFacts>({
    {Type::boolean, "bool", 1, TypeFacts::Kind::boolean, "BOOL", "int"},
    {Type::u8,      "u8",   1, TypeFacts::Kind::natural, "U8",   "uint8_t"},
    {Type::i8,      "i8",   1, TypeFacts::Kind::integer, "I8",   "int8_t"},
    {Type::i16,     "i16",  2, TypeFacts::Kind::integer, "I16",  "int16_t"},
    {Type::i32,     "i32",  4, TypeFacts::Kind::integer, "I32",  "int32_t"},
    {Type::i64,     "i64",  8, TypeFacts::Kind::integer, "I64",  "int64_t"},
    {Type::f16,     "f16",  2, TypeFacts::Kind::real,    "F16",  "float"},
    {Type::bf16,    "bf16", 2, TypeFacts::Kind::bfloat,  "BF16", "float"},
    {Type::f32,     "f32",  4, TypeFacts::Kind::real,    "F32",  "float"},
    {Type::f64,     "f64",  8, TypeFacts::Kind::real,    "F64",  "double"},
    {Type::tf32,    "tf32", 4, TypeFacts::Kind::real,    "",     "float"},
    {Type::u16,     "u16",  2, TypeFacts::Kind::natural, "U16",  "uint16_t"},
    {Type::u32,     "u32",  4, TypeFacts::Kind::natural, "U32",  "uint32_t"},
    {Type::f8e4m3,  "f8e4m3", 1, TypeFacts::Kind::e4m3,  "F8_E4M3", "float"},
    {Type::f8e5m2,  "f8e5m2", 1, TypeFacts::Kind::e5m2,  "F8_E5M2", "float"},
});
// clang-format on

[[nodiscard]] inline const TypeFacts& facts_of(Type type) {
  static constexpr auto kByType = [] {
    std::array<TypeFacts, kTypeFacts.size()> by_type{};
    for (const TypeFacts& row : kTypeFacts) by_type.at(static_cast<std::size_t>(row.type)) = row;
    return by_type;
  }();
  return kByType[static_cast<std::size_t>(type)];
}

[[nodiscard]] inline int bytes_of(Type type) { return facts_of(type).bytes; }

[[nodiscard]] inline const char* name_of(Type type) { return facts_of(type).name; }

[[nodiscard]] inline bool is_float(Type type) {
  using enum TypeFacts::Kind;
  const TypeFacts::Kind kind = facts_of(type).kind;
  return kind != integer && kind != natural && kind != boolean;
}

}  // namespace tw::runtime
