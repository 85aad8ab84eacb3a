#include <numbers>

#include "dsl/ops/fft.h"
#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

// Computes the STFT as two matmuls: the overlapping frames times a windowed cosine basis, and times
// a windowed sine basis.
Pipeline stft_magnitude(Choices& choices) {
  const Precision dtype = choices.precision();
  const Expr B = choices.size("B", 8), L = choices.size("L", 16000);
  const std::int64_t points = choices.integer("n_fft", 400, 1),
                     hop = choices.integer("hop_length", 160, 1);
  const std::int64_t margin = choices.flag("center", true) ? points / 2 : 0;
  const Input x("x", dtype.storage, {B, L}), window("window", dtype.storage, {points});
  const Axis b("b", B), f("f", points / 2 + 1), t("t", (L + 2 * margin - points) / hop + 1),
      k("k", points);
  // Taking f * k modulo the period in integers keeps the angle small, and so accurate.
  const Expr angle = f * k % points * (2 * std::numbers::pi / static_cast<double>(points));
  const Expr sample = dtype.operand(pad_reflect(x)(b, t * hop + k - margin));
  const Func cosine("cosine"), sine("sine"), real("real"), imaginary("imaginary"), y("y");
  cosine(f, k) = dtype.result(window(k) * cos(angle));
  sine(f, k) = dtype.result(window(k) * sin(angle));
  real(b, f, t) = sum(k, sample * dtype.operand(cosine(f, k)));
  imaginary(b, f, t) = sum(k, sample * dtype.operand(sine(f, k)));
  const Expr power = pow(real(b, f, t), 2) + pow(imaginary(b, f, t), 2);
  // As in PyTorch, the magnitude of 0 has the gradient 0.
  y(b, f, t) = dtype.result(differentiate_as(sqrt(power), select(power == 0, 0, sqrt(power))));
  return Pipeline(choices.op(), {x, window}, {y});
}

FftOptions fft_options(Choices& choices) {
  const std::string norm = choices.one_of("norm", {"backward", "ortho", "forward"});
  return {.norm = norm == "backward" ? FftNorm::backward
                  : norm == "ortho"  ? FftNorm::ortho
                                     : FftNorm::forward,
          .name = "spectrum"};
}

/// The complex rows of `x`, whose last dimension holds the real and the imaginary part.
ComplexTensor unpaired(const Input& x) {
  const Axis i("i", x.shape()[0]), j("j", x.shape()[1]);
  const Func real("x_real"), imag("x_imag");
  real(i, j) = x(i, j, 0);
  imag(i, j) = x(i, j, 1);
  return {real, imag};
}

Func paired(const ComplexFunc& bins, const Precision& dtype) {
  const Axis i("i", bins.real.shape()[0]), k("k", bins.real.shape()[1]), c("c", 2);
  Func y("y");
  y(i, k, c) = dtype.result(select(c == 0, bins.real(i, k), bins.imag(i, k)));
  return y;
}

Pipeline complex_fft(Choices& choices) {
  const Precision dtype = choices.precision({"f64"});
  const Input x("x", dtype.storage, {choices.size("M", 1024), choices.size("N", 1024), 2});
  const auto transform = choices.flag("inverse", false) ? ifft : fft;
  return Pipeline(choices.op(), {x},
                  {paired(transform(unpaired(x), fft_options(choices), {}), dtype)});
}

Pipeline real_fft(Choices& choices) {
  const Precision dtype = choices.precision({"f64"});
  const Input x("x", dtype.storage, {choices.size("M", 1024), choices.size("N", 1024)});
  return Pipeline(choices.op(), {x}, {paired(rfft(x, fft_options(choices)), dtype)});
}

Pipeline inverse_real_fft(Choices& choices) {
  const Precision dtype = choices.precision({"f64"});
  const Expr M = choices.size("M", 1024), N = choices.integer("n", 1024, 1);
  const Input x("x", dtype.storage, {M, N / 2 + 1, 2});
  const Func samples = irfft(unpaired(x), N, fft_options(choices)), y("y");
  const Axis i("i", M), j("j", N);
  y(i, j) = dtype.result(samples(i, j));
  return Pipeline(choices.op(), {x}, {y});
}

}  // namespace

std::vector<Entry> signal_entries() {
  return {
      {"stft_magnitude", "abs(stft(x[B, L], window[n_fft])), as [B, n_fft / 2 + 1, frames]",
       stft_magnitude},
      {"fft", "the Fourier transform of the complex rows x[M, N, 2]", complex_fft},
      {"rfft", "the Fourier transform of the real rows x[M, N], as [M, N / 2 + 1, 2]", real_fft},
      {"irfft", "the real rows [M, n] whose Fourier transform is x[M, n / 2 + 1, 2]",
       inverse_real_fft}};
}

}  // namespace tw::ops
