// The complex transform along one dimension, as a few passes of short transforms.
//
// Each pass is one Func of Stockham's algorithm, which needs no bit reversal. With n = 2048:
//
//   pass0(q < 8,  k < 1,   m < 256)    result q of the 8 points       x(256 * r + m)
//   pass1(q < 16, k < 8,   m < 16)     result q of the 16 points      pass0(k, 0, 16 * r + m)
//   pass2(q < 16, k < 128, m < 1)      result q of the 16 points      pass1(k / 8, k % 8, r)
//
// The points of the later passes are first multiplied by twiddle factors from a table, and the
// transform's bin 128 * q + k is pass2(q, k, 0). No read uses q, and all results of a short
// transform share their arithmetic, so a pass is a butterfly (schedules/analysis/butterflies.h).
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dsl/ops/fft/complex.h"
#include "dsl/ops/shapes.h"

namespace tw::fourier {

using ops::Indices;

/// A complex tensor as a formula. It needs no Func of its own.
struct Signal {
  Indices shape;
  std::function<Complex(const Indices&)> at;
};

[[nodiscard]] Indices replaced(Indices indices, std::size_t dim, const Expr& index);
/// An Axis for each of `shape`, named fft_i0, fft_i1 and so on.
[[nodiscard]] std::vector<Axis> axes_over(const Indices& shape);

/// Defines the Funcs of one call of tw::fft or its relatives.
class Passes {
 public:
  /// `type` is f32 or f64.
  Passes(Type type, std::string name, Caller caller);

  [[nodiscard]] Type type() const { return type_; }

  /// The transforms along `dim`, neither of which is scaled.
  [[nodiscard]] Signal forward(const Signal& x, std::size_t dim);
  [[nodiscard]] Signal backward(const Signal& x, std::size_t dim);

  /// A Func named NAME_`role`, which is yet to be defined.
  [[nodiscard]] Func declare(const std::string& role) const;
  /// Gives `x` a Func, named NAME_`role` and a number, and returns the reads of that Func.
  [[nodiscard]] Signal define(const std::string& role, const Signal& x);

 private:
  Signal define(const std::string& role, const std::vector<Axis>& axes, const Complex& value);
  Signal pass(const Signal& x, std::size_t dim, std::int64_t radix);
  Signal by_passes(const Signal& x, std::size_t dim, std::int64_t n);
  Signal in_two_steps(const Signal& x, std::size_t dim, std::int64_t rows, std::int64_t columns);
  Signal by_convolution(const Signal& x, std::size_t dim);

  Type type_;
  std::string name_;
  Caller caller_;
  std::map<std::string, int> counts_;  ///< By role.
};

}  // namespace tw::fourier
