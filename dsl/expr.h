// The language's scalar expressions, and the named values that they are built from: Dim, Axis and
// Scalar.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "dsl/caller.h"
#include "dsl/type.h"

namespace tw {

namespace front {
struct Value;
}
class Element;
struct Axes;

inline constexpr Type boolean = Type::boolean, u8 = Type::u8, i8 = Type::i8, i16 = Type::i16,
                      i32 = Type::i32, i64 = Type::i64, f16 = Type::f16, bf16 = Type::bf16,
                      tf32 = Type::tf32, f32 = Type::f32, f64 = Type::f64, u16 = Type::u16,
                      u32 = Type::u32, f8e4m3 = Type::f8e4m3, f8e5m2 = Type::f8e5m2;

/// One number: a literal, a size, an index, or a value computed from tensors.
class Expr {
 public:
  /// Makes a literal. A literal takes the type of the other operand, as a Python number does in
  /// PyTorch: with `x` of type u8, `x + 1` is u8.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Expr(Number number) : Expr(literal(static_cast<Widest<Number>>(number))) {}

  [[nodiscard]] Type type() const;
  [[nodiscard]] std::string to_string() const;

  /// Internal: converts to and from the front end's representation.
  explicit Expr(front::Value value);
  [[nodiscard]] const front::Value& value() const { return *value_; }

 private:
  template <class Number>
  using Widest =
      std::conditional_t<std::is_floating_point_v<Number>, double,
                         std::conditional_t<std::is_same_v<Number, bool>, bool, std::int64_t>>;
  static Expr literal(bool truth);
  static Expr literal(std::int64_t number);
  static Expr literal(double number);

  std::shared_ptr<const front::Value> value_;
};

/// The parameter type of the language's operators and functions. An operator cannot have a
/// defaulted Caller parameter, so the implicit conversion to Operand records the user's line.
struct Operand : Expr {
  Operand(const Expr& expr, Caller caller = {}) : Expr(expr), where(std::move(caller)) {}
  Operand(const Element& element, Caller caller = {});
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Caller caller = {}) : Expr(number), where(std::move(caller)) {}

  Caller where;
};

/// The sizes that a Dim may have. A narrower range lets the compiler assume more.
struct DimRange {
  std::int64_t min = 0;
  std::optional<std::int64_t> max;  ///< By default 2^31 - 1.
  std::int64_t multiple_of = 1;
  std::optional<std::int64_t>
      typical;  ///< The size to tune for. By default `max` if given, else 1024.
};

/// A size that each call takes from the shapes of its inputs.
///   Dim M("M", {.min = 1, .max = 8192});
class Dim : public Expr {
 public:
  explicit Dim(const std::string& name, const DimRange& range = {}, const Caller& caller = {});
};

/// An index variable that runs from 0 to `extent` - 1. The extent is made of integers and Dims.
class Axis : public Expr {
 public:
  Axis(const std::string& name, const Operand& extent);

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Expr extent() const;

  /// For a reduction: only the positions from `start` up to, but not including, `end`. Both may
  /// come from data, and are cut to the Axis's extent.
  ///   bag(b, j) = sum(k.between(starts(b), starts(b + 1)), table(ids(k), j));
  [[nodiscard]] Axes between(const Operand& start, const Operand& end) const;
  /// For a reduction: only the positions at which `condition` holds. See Axes::where.
  [[nodiscard]] Axes where(const Operand& condition) const;
};

/// A number that is given with each call.
class Scalar : public Expr {
 public:
  Scalar(const std::string& name, Type type, const Caller& caller = {});
};

}  // namespace tw
