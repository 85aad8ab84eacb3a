#include "dsl/ops/fft/complex.h"

#include <cmath>
#include <numbers>

#include "dsl/front/value.h"

namespace tw::fourier {
namespace {

using Points = std::vector<Complex>;

bool vanishes(const Expr& x) { return front::number_of(x) == 0.0; }

Expr negated(const Expr& x) { return vanishes(x) ? x : -x; }

Expr plus(const Expr& a, const Expr& b) { return vanishes(a) ? b : vanishes(b) ? a : a + b; }

Expr minus(const Expr& a, const Expr& b) { return vanishes(b) ? a : vanishes(a) ? -b : a - b; }

Expr times(const Expr& a, const Expr& b) {
  if (vanishes(a) || vanishes(b)) return 0.0;
  return front::number_of(b) == 1.0 ? a : a * b;
}

Complex plus_i_times(const Complex& a, const Complex& b) {
  return {minus(a.real, b.imag), plus(a.imag, b.real)};
}

Complex minus_i_times(const Complex& a, const Complex& b) {
  return {plus(a.real, b.imag), minus(a.imag, b.real)};
}

/// exp(-2 pi i turn / n), as literals.
Complex constant_root(std::size_t turn, std::size_t n) {
  const long double angle = 2 * std::numbers::pi_v<long double> * (turn % n) / n;
  return {static_cast<double>(std::cos(angle)), static_cast<double>(-std::sin(angle))};
}

/// a * exp(-2 pi i turn / n), with no multiplication for a quarter turn and two for an eighth.
Complex rotated(const Complex& a, std::size_t turn, std::size_t n) {
  if (8 * turn % n != 0) return a * constant_root(turn, n);
  const std::size_t eighths = 8 * turn / n % 8;
  Complex b = eighths % 2 == 0 ? a : scaled(minus_i_times(a, a), std::numbers::sqrt2 / 2);
  switch (eighths / 2) {
    case 0: return b;
    case 1: return {b.imag, negated(b.real)};
    case 2: return {negated(b.real), negated(b.imag)};
    default: return times_i(b);
  }
}

Points transform_of_four(const Points& x) {
  const Complex even = x[0] + x[2], odd = x[1] + x[3], first = x[0] - x[2], second = x[1] - x[3];
  return {even + odd, minus_i_times(first, second), even - odd, plus_i_times(first, second)};
}

/// The points j and n - j meet the same cosines and opposite sines, and so do the results k and
/// n - k. Pairing both leaves a quarter of the multiplications.
Points transform_of_odd(const Points& x) {
  const std::size_t n = x.size();
  Points sums(n / 2 + 1), differences(n / 2 + 1), y(n, x[0]);
  for (std::size_t j = 1; j <= n / 2; ++j) {
    sums[j] = x[j] + x[n - j];
    differences[j] = x[j] - x[n - j];
    y[0] = y[0] + sums[j];
  }
  for (std::size_t k = 1; k <= n / 2; ++k) {
    Complex cosines = x[0], sines;
    for (std::size_t j = 1; j <= n / 2; ++j) {
      const Complex root = constant_root(j * k, n);
      cosines = cosines + scaled(sums[j], root.real);
      sines = sines + scaled(differences[j], root.imag);
    }
    y[k] = plus_i_times(cosines, sines);
    y[n - k] = minus_i_times(cosines, sines);
  }
  return y;
}

/// Cooley and Tukey's step: `count` transforms of every count-th point, and then transforms across
/// their results.
Points transform_in_parts(const Points& x, std::size_t count) {
  const std::size_t n = x.size(), length = n / count;
  std::vector<Points> parts(count);
  for (std::size_t j = 0; j < n; ++j) parts[j % count].push_back(x[j]);
  for (Points& part : parts) part = short_transform(part);
  Points y(n);
  for (std::size_t k = 0; k < length; ++k) {
    Points across;
    for (std::size_t r = 0; r < count; ++r) across.push_back(rotated(parts[r][k], r * k, n));
    across = short_transform(across);
    for (std::size_t q = 0; q < count; ++q) y[k + length * q] = across[q];
  }
  return y;
}

}  // namespace

Complex operator+(const Complex& a, const Complex& b) {
  return {plus(a.real, b.real), plus(a.imag, b.imag)};
}

Complex operator-(const Complex& a, const Complex& b) {
  return {minus(a.real, b.real), minus(a.imag, b.imag)};
}

Complex operator*(const Complex& a, const Complex& b) {
  return plus_i_times(scaled(a, b.real), scaled(a, b.imag));
}

Complex scaled(const Complex& a, const Expr& factor) {
  return {times(a.real, factor), times(a.imag, factor)};
}

Complex conjugate(const Complex& a) { return {a.real, negated(a.imag)}; }

Complex times_i(const Complex& a) { return {negated(a.imag), a.real}; }

Complex either(const Expr& condition, const Complex& a, const Complex& b) {
  const auto one = [&](const Expr& x, const Expr& y) {
    return vanishes(x) && vanishes(y) ? x : select(condition, x, y);
  };
  return {one(a.real, b.real), one(a.imag, b.imag)};
}

Complex root_of_unity(const Expr& turn, const Expr& n) {
  const Expr part = turn % n;
  const Expr quarters = (8 * part + n) / (2 * n);
  const Expr angle = cast(f64, 4 * part - quarters * n) / cast(f64, n) * (std::numbers::pi / 2);
  const Complex near{cos(angle), -sin(angle)};
  const Complex turned = either(quarters % 2 == 0, near, {near.imag, -near.real});
  return either(quarters % 4 < 2, turned, {-turned.real, -turned.imag});
}

std::vector<Complex> short_transform(const std::vector<Complex>& x) {
  const std::size_t n = x.size();
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  if (n == 4) return transform_of_four(x);
  for (const std::size_t count : {4, 2, 3}) {
    if (n > count && n % count == 0) return transform_in_parts(x, count);
  }
  return transform_of_odd(x);
}

}  // namespace tw::fourier
