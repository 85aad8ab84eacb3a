#include "dsl/type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "dsl/error.h"

namespace tw::ir {
namespace {

constexpr auto kTypes = std::to_array<TypeFacts>({
    {Type::boolean, "bool", 1, false, Type::boolean, 0},
    {Type::u8, "u8", 1, false, Type::u8, 1},
    {Type::i8, "i8", 1, false, Type::i8, 2},
    {Type::i16, "i16", 2, false, Type::i16, 4},
    {Type::i32, "i32", 4, false, Type::i32, 6},
    {Type::i64, "i64", 8, false, Type::i64, 7},
    {Type::f16, "f16", 2, true, Type::f32, 10, 10},
    {Type::bf16, "bf16", 2, true, Type::f32, 11, 7},
    {Type::tf32, "tf32", 4, true, Type::f32, 12, 10},
    {Type::f32, "f32", 4, true, Type::f32, 13, 23},
    {Type::f64, "f64", 8, true, Type::f64, 14, 52},
    {Type::u16, "u16", 2, false, Type::u16, 3},
    {Type::u32, "u32", 4, false, Type::u32, 5},
    {Type::f8e4m3, "f8e4m3", 1, true, Type::f32, 8, 3},
    {Type::f8e5m2, "f8e5m2", 1, true, Type::f32, 9, 2},
});
static_assert(std::ranges::all_of(kTypes,
                                  [](const TypeFacts& facts) {
                                    return &kTypes.at(static_cast<std::size_t>(facts.type)) ==
                                           &facts;
                                  }),
              "row_of looks a row up by its position");

const TypeFacts& row_of(Type type) { return kTypes.at(static_cast<std::size_t>(type)); }

}  // namespace

std::span<const TypeFacts> all_types() { return kTypes; }

int bytes_of(Type type) { return row_of(type).bytes; }

bool is_float(Type type) { return row_of(type).is_float; }

bool is_unsigned(Type type) { return type == Type::u8 || type == Type::u16 || type == Type::u32; }

bool is_float8(Type type) { return type == Type::f8e4m3 || type == Type::f8e5m2; }

int fraction_bits(Type type) { return row_of(type).fraction_bits; }

Type arithmetic_type(Type type) { return row_of(type).arithmetic; }

bool is_wider(Type a, Type b) { return row_of(a).rank > row_of(b).rank; }

Type wider_of(Type a, Type b) { return is_wider(b, a) ? b : a; }

std::string_view name_of(Type type) { return row_of(type).name; }

Type parse_type(std::string_view name) {
  std::string known;
  for (const TypeFacts& facts : kTypes) {
    if (facts.name == name) return facts.type;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", facts.name);
  }
  throw Error(fmt::format("'{}' is not a type. The types are {}.", name, known));
}

}  // namespace tw::ir
