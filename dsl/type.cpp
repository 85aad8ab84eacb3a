#include "dsl/type.h"

#include <fmt/core.h>

#include <array>

#include "dsl/error.h"

namespace tw::ir {
namespace {

struct TypeFacts {
  std::string_view name;
  int bytes;
};

// In the order of Type.
constexpr std::array<TypeFacts, 11> kTypes = {{{"bool", 1},
                                               {"u8", 1},
                                               {"i8", 1},
                                               {"i16", 2},
                                               {"i32", 4},
                                               {"i64", 8},
                                               {"f16", 2},
                                               {"bf16", 2},
                                               {"tf32", 4},
                                               {"f32", 4},
                                               {"f64", 8}}};

}  // namespace

int bytes_of(Type type) { return kTypes.at(static_cast<std::size_t>(type)).bytes; }

bool is_float(Type type) { return type >= Type::f16; }

Type arithmetic_type(Type type) { return is_float(type) && type != Type::f64 ? Type::f32 : type; }

std::string_view name_of(Type type) { return kTypes.at(static_cast<std::size_t>(type)).name; }

Type parse_type(std::string_view name) {
  std::string known;
  for (std::size_t n = 0; n < kTypes.size(); ++n) {
    if (kTypes.at(n).name == name) return static_cast<Type>(n);
    known += fmt::format("{}{}", n == 0 ? "" : ", ", kTypes.at(n).name);
  }
  throw Error(fmt::format("'{}' is not a type. The types are {}.", name, known));
}

}  // namespace tw::ir
