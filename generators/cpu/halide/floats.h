// IEEE arithmetic in Halide, which by default lets LLVM assume that no NaN or infinity occurs.
//
// strict_float turns that off for +, -, *, / and comparisons, at the price of FMA. It does not
// reach select, abs, sqrt or calls, so those work on bits here, or have their operands and results
// hidden from LLVM.
#pragma once

#include <Halide.h>

#include <optional>
#include <vector>

namespace tw::cpu {

using Halide::Expr;

/// The unsigned integer with the bits of `x`.
inline Expr bits_of(const Expr& x) { return Halide::reinterpret(Halide::UInt(x.type().bits()), x); }

/// The float with the bits of `bits`.
inline Expr float_from(const Expr& bits) {
  return Halide::reinterpret(Halide::Float(bits.type().bits()), bits);
}

inline Expr sign_bit(const Expr& x) {
  return x.type().bits() == 64 ? Expr(std::uint64_t{1} << 63) : Expr(std::uint32_t{1} << 31);
}
inline Expr negate(const Expr& x) { return float_from(bits_of(x) ^ sign_bit(x)); }
inline Expr magnitude(const Expr& x) { return float_from(bits_of(x) & ~sign_bit(x)); }
/// `x`, negated if the sign bit of `sign` is set.
inline Expr times_sign(const Expr& x, const Expr& sign) {
  return float_from(bits_of(x) ^ (bits_of(sign) & sign_bit(x)));
}

/// A select that keeps NaN.
inline Expr choose(const Expr& condition, const Expr& yes, const Expr& no) {
  if (!yes.type().is_float()) return Halide::select(condition, yes, no);
  return float_from(Halide::select(condition, bits_of(yes), bits_of(no)));
}

/// Halide's own round is relaxed arithmetic where there is no instruction for it.
inline Expr round_to_even(const Expr& x) {
  const Expr whole = x.type().bits() == 64 ? Expr(0x1p52) : Expr(0x1p23F);
  return choose(magnitude(x) < whole, times_sign(magnitude(x) + whole - whole, x), x);
}

/// Builds the float expressions of one sweep. Whoever finishes one applies strict_float to it.
class Floats {
 public:
  /// `zero` is a parameter whose value is 0. With `vars`, expressions may use only those Vars and
  /// can be named. Without, they may use anything, and are strict throughout.
  Floats(Expr zero, std::optional<std::vector<Halide::Var>> vars)
      : zero_(std::move(zero)), vars_(std::move(vars)) {}

  /// `x`, made strict and named. Halide walks expressions as trees, so one that is used many times
  /// needs a name; it is an inlined Func, and costs nothing at run time.
  [[nodiscard]] Expr keep(const Expr& x) const { return name(Halide::strict_float(x)); }

  /// `x`, of which neither Halide nor LLVM can prove anything. An integer keeps its type meanwhile:
  /// Halide would fold u64(i64(float)) into u64(float), which is undefined below zero.
  [[nodiscard]] Expr hide(const Expr& x) const {
    if (x.type().is_float()) return float_from(hide(bits_of(x)));
    return x ^ Halide::cast(x.type(), zero_);
  }

  /// c[0] + x * (c[1] + x * ...), with FMA. `x` is named, and finite or NaN.
  [[nodiscard]] Expr polynomial(const Expr& x, const std::vector<double>& c) const {
    Expr sum = Halide::cast(x.type(), Expr(c.back()));
    for (std::size_t i = c.size() - 1; i-- > 0;) sum = sum * x + Halide::cast(x.type(), Expr(c[i]));
    return hide(name(sum));
  }

 private:
  [[nodiscard]] Expr name(const Expr& x) const {
    if (!vars_) return x;
    Halide::Func func;
    func(*vars_) = x;
    return func(*vars_);
  }

  Expr zero_;
  std::optional<std::vector<Halide::Var>> vars_;
};

}  // namespace tw::cpu
