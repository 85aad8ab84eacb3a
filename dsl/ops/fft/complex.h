// Complex numbers as pairs of expressions, and the straight-line code of a short transform.
#pragma once

#include <vector>

#include "dsl/maths.h"

namespace tw::fourier {

/// Arithmetic drops any part that is the literal 0, so real inputs cost less than complex ones.
struct Complex {
  Expr real = 0.0;
  Expr imag = 0.0;
};

[[nodiscard]] Complex operator+(const Complex& a, const Complex& b);
[[nodiscard]] Complex operator-(const Complex& a, const Complex& b);
[[nodiscard]] Complex operator*(const Complex& a, const Complex& b);
[[nodiscard]] Complex scaled(const Complex& a, const Expr& factor);
[[nodiscard]] Complex conjugate(const Complex& a);
[[nodiscard]] Complex times_i(const Complex& a);
[[nodiscard]] Complex either(const Expr& condition, const Complex& a, const Complex& b);

/// exp(-2 pi i turn / n) in f64, for indices `turn` and `n`. Quarter turns are taken off in
/// integers, so the result is accurate to the last digit or so, and 1, -i, -1 and i are exact.
[[nodiscard]] Complex root_of_unity(const Expr& turn, const Expr& n);

/// The forward transform of `x`. The results share their subexpressions, so 16 points take 168
/// operations in all. A prime number p of points takes about p^2.
[[nodiscard]] std::vector<Complex> short_transform(const std::vector<Complex>& x);

}  // namespace tw::fourier
