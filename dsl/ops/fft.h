// Discrete Fourier transforms of any length, in O(n log n), as algorithms in the language.
//
//   Input x("x", f32, {M, 4096});
//   const auto [real, imag] = rfft(x, {.name = "bins"});
//   power(i, k) = pow(real(i, k), 2) + pow(imag(i, k), 2);
//
// The transforms follow NumPy's and PyTorch's definitions. They compute and give f64 if an input is
// f64, and otherwise f32. They throw AlgorithmError on a bad dimension, or on a length that is 0 or
// can exceed 2^30. A length that is a Dim must be at most 2^20, and always costs as much as its
// maximum.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dsl/tensor.h"

namespace tw {

/// A complex tensor, as two real tensors of one shape.
struct ComplexTensor {
  Tensor real;
  Tensor imag;
};

struct ComplexFunc {
  Func real;
  Func imag;

  operator ComplexTensor() const { return {real, imag}; }
};

/// Which direction is divided by the length. With `ortho`, both are divided by its square root.
enum class FftNorm : std::uint8_t { backward, ortho, forward };

struct FftOptions {
  std::vector<int> dims = {-1};  ///< The dimensions to transform. -1 is the last.
  FftNorm norm = FftNorm::backward;
  /// The prefix of the names of the new Funcs, as in NAME_pass0. If empty, they have no names.
  std::string name;
};

[[nodiscard]] ComplexFunc fft(const ComplexTensor& x, const FftOptions& options = {},
                              const Caller& caller = {});
[[nodiscard]] ComplexFunc ifft(const ComplexTensor& x, const FftOptions& options = {},
                               const Caller& caller = {});

/// The transform of a real tensor. Along the last of `dims` it keeps the first n / 2 + 1 bins,
/// since the others are their conjugates.
[[nodiscard]] ComplexFunc rfft(const Tensor& x, const FftOptions& options = {},
                               const Caller& caller = {});
/// The inverse of rfft. The result has the length `n` along the last of `dims`, where `x` must have
/// n / 2 + 1 bins.
[[nodiscard]] Func irfft(const ComplexTensor& x, const Expr& n, const FftOptions& options = {},
                         const Caller& caller = {});

}  // namespace tw
