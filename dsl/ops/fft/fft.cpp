#include "dsl/ops/fft.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/front/value.h"
#include "dsl/ir/text.h"
#include "dsl/ops/fft/passes.h"

namespace tw {
namespace fourier {
namespace {

using Dims = std::vector<std::size_t>;

constexpr std::int64_t kLongestFixed = std::int64_t{1} << 30;
constexpr std::int64_t kLongestDynamic = std::int64_t{1} << 20;

Type type_for(const std::vector<Tensor>& parts, const Caller& caller) {
  const auto is_wide = [&](const Tensor& part) { return part.type(caller) == f64; };
  return std::ranges::any_of(parts, is_wide) ? f64 : f32;
}

std::string text_of(const Indices& shape) {
  return "[" + ir::join(shape, [](const Expr& size) { return size.to_string(); }) + "]";
}

bool are_equal(const Expr& a, const Expr& b) {
  return front::plain_index(a) == front::plain_index(b);
}

Signal signal_of(const Tensor& x, Type type, const Caller& caller) {
  return {x.shape(caller), [=](const Indices& at) { return Complex{cast(type, x(at, caller))}; }};
}

Signal signal_of(const ComplexTensor& x, Type type, const Caller& caller) {
  const Signal real = signal_of(x.real, type, caller), imag = signal_of(x.imag, type, caller);
  if (!std::ranges::equal(real.shape, imag.shape, are_equal)) {
    throw AlgorithmError(
        fmt::format("the parts of a complex tensor must have one shape, but have {} and {}.",
                    text_of(real.shape), text_of(imag.shape)),
        caller);
  }
  return {real.shape,
          [=](const Indices& at) { return Complex{real.at(at).real, imag.at(at).real}; }};
}

Dims dims_among(const Indices& shape, const FftOptions& options, const Caller& caller) {
  if (options.dims.empty()) throw AlgorithmError("a transform needs at least one of dims.", caller);
  const auto rank = static_cast<int>(shape.size());
  Dims dims;
  for (const int dim : options.dims) {
    if (dim < -rank || dim >= rank) {
      throw AlgorithmError(
          fmt::format("a tensor of rank {} has no dimension {} to transform.", rank, dim), caller);
    }
    dims.push_back((dim + rank) % rank);
    if (std::ranges::count(dims, dims.back()) > 1)
      throw AlgorithmError(fmt::format("dims lists dimension {} twice.", dims.back()), caller);
  }
  return dims;
}

void check_lengths(const Indices& shape, const Dims& dims, const Caller& caller) {
  for (const std::size_t dim : dims) {
    const ir::Index length = front::to_size(shape[dim], "the length of a transform", caller);
    const std::int64_t most = ir::range_of(length).max;
    const bool is_fixed = length.constant().has_value();
    const std::int64_t limit = is_fixed ? kLongestFixed : kLongestDynamic;
    if (most >= 1 && most <= limit) continue;
    throw AlgorithmError(
        is_fixed ? fmt::format("a transform takes 1 to {} points, not {}.", limit, most)
                 : fmt::format("the length {} of a transform can be {}, but a length that varies "
                               "may be at most {}. Give its Dim a max.",
                               ir::to_string(length), most, limit),
        caller);
  }
}

/// Applies the scale of a transform of a tensor of `shape`. The transform is divided by its length
/// if `norm` is `direction`.
Signal normalised(const Signal& y, const Indices& shape, const Dims& dims, FftNorm norm,
                  FftNorm direction, Type type) {
  if (norm != direction && norm != FftNorm::ortho) return y;
  Expr points = 1;
  for (const std::size_t dim : dims) points = points * shape[dim];
  const std::optional<std::int64_t> fixed = ops::fixed_size(points);
  const Expr count = fixed ? Expr(static_cast<double>(*fixed)) : cast(type, points);
  const Expr scale = 1.0 / (norm == FftNorm::ortho ? sqrt(count) : count);
  return {y.shape, [y, scale](const Indices& at) { return scaled(y.at(at), scale); }};
}

/// Half of the length `n`, if the points of a real signal can be paired as complex numbers.
std::optional<std::int64_t> pairs_in(const Expr& n) {
  const std::optional<std::int64_t> fixed = ops::fixed_size(n);
  return fixed && *fixed % 2 == 0 ? std::optional(*fixed / 2) : std::nullopt;
}

Signal half_turn(Passes& passes, std::int64_t half) {
  return passes.define(
      "twiddles", {{half + 1}, [&](const Indices& at) { return root_of_unity(at[0], 2 * half); }});
}

/// Takes the even points as real parts and the odd points as imaginary parts. A transform of half
/// the length then gives both their spectra, which the bins k and n / 2 - k tell apart.
Signal real_forward(Passes& passes, const Signal& x, std::size_t dim) {
  const Expr n = x.shape[dim];
  const Indices shape = replaced(x.shape, dim, n / 2 + 1);
  const std::optional<std::int64_t> half = pairs_in(n);
  if (!half) {
    return {shape, [y = passes.forward(x, dim), dim, n](const Indices& at) {
              const Complex bin = y.at(replaced(at, dim, minimum(at[dim], n - 1)));
              return either((at[dim] == 0) | (2 * at[dim] == n), {bin.real}, bin);
            }};
  }
  const auto paired = [x, dim](const Indices& at) {
    return Complex{x.at(replaced(at, dim, 2 * at[dim])).real,
                   x.at(replaced(at, dim, 2 * at[dim] + 1)).real};
  };
  const Signal z = passes.forward({replaced(x.shape, dim, *half), paired}, dim);
  return {shape, [z, dim, half = *half, table = half_turn(passes, *half)](const Indices& at) {
            // Bin n / 2 of z is bin 0 again. Clamps keep the reads contiguous, where k % half would
            // not.
            const Expr& k = at[dim];
            const Complex rising = z.at(replaced(at, dim, minimum(k, half - 1)));
            const Complex falling = z.at(replaced(at, dim, half - maximum(k, 1)));
            const Complex a = either(k < half, rising, falling);
            const Complex b = conjugate(either(k > 0, falling, rising));
            return scaled(a + b - times_i(table.at({k}) * (a - b)), 0.5);
          }};
}

/// The inverse of real_forward. Like NumPy, it ignores the imaginary parts of bins 0 and n / 2.
Signal real_backward(Passes& passes, const Signal& x, std::size_t dim, const Expr& n) {
  const Indices shape = replaced(x.shape, dim, n);
  const auto bin = [x, dim, n](const Indices& at, const Expr& k) {
    const Complex value = x.at(replaced(at, dim, k));
    return either((k > 0) & (2 * k < n), value, {value.real});
  };
  const std::optional<std::int64_t> half = pairs_in(n);
  if (!half) {
    const auto mirrored = [bin, dim, n](const Indices& at) {
      const Complex value = bin(at, minimum(minimum(at[dim], n - at[dim]), n / 2));
      return Complex{value.real, select(2 * at[dim] < n, value.imag, -value.imag)};
    };
    return passes.backward({shape, mirrored}, dim);
  }
  const auto paired = [bin, dim, half = *half,
                       table = half_turn(passes, *half)](const Indices& at) {
    const Expr& k = at[dim];
    const Complex a = bin(at, k), b = conjugate(bin(at, half - k));
    return a + b + times_i(conjugate(table.at({k})) * (a - b));
  };
  const Signal z = passes.backward({replaced(shape, dim, *half), paired}, dim);
  return {shape, [z, dim](const Indices& at) {
            const Complex pair = z.at(replaced(at, dim, at[dim] / 2));
            return Complex{select(at[dim] % 2 == 0, pair.real, pair.imag)};
          }};
}

Func part_of(const Passes& passes, const Signal& y, Expr Complex::* part, const std::string& role,
             const Caller& caller) {
  const Indices at = ops::indices_of(axes_over(y.shape));
  Func func = passes.declare(role);
  func(at, caller) = cast(passes.type(), y.at(at).*part);
  return func;
}

/// The two parts are views of one Func, so that a schedule can compute and store them together.
ComplexFunc parts_of(Passes& passes, const Signal& y, const Caller& caller) {
  const Signal bins = passes.define("bins", y);
  return {part_of(passes, bins, &Complex::real, "real", caller),
          part_of(passes, bins, &Complex::imag, "imag", caller)};
}

ComplexFunc complex_transform(const ComplexTensor& x, FftNorm direction, const FftOptions& options,
                              const Caller& caller) {
  Passes passes(type_for({x.real, x.imag}, caller), options.name, caller);
  Signal y = signal_of(x, passes.type(), caller);
  const Dims dims = dims_among(y.shape, options, caller);
  check_lengths(y.shape, dims, caller);
  for (const std::size_t dim : std::views::reverse(dims))
    y = direction == FftNorm::forward ? passes.forward(y, dim) : passes.backward(y, dim);
  return parts_of(passes, normalised(y, y.shape, dims, options.norm, direction, passes.type()),
                  caller);
}

}  // namespace
}  // namespace fourier

ComplexFunc fft(const ComplexTensor& x, const FftOptions& options, const Caller& caller) {
  return fourier::complex_transform(x, FftNorm::forward, options, caller);
}

ComplexFunc ifft(const ComplexTensor& x, const FftOptions& options, const Caller& caller) {
  return fourier::complex_transform(x, FftNorm::backward, options, caller);
}

ComplexFunc rfft(const Tensor& x, const FftOptions& options, const Caller& caller) {
  using namespace fourier;
  Passes passes(type_for({x}, caller), options.name, caller);
  const Indices shape = x.shape(caller);
  const Dims dims = dims_among(shape, options, caller);
  check_lengths(shape, dims, caller);
  Signal y = real_forward(passes, signal_of(x, passes.type(), caller), dims.back());
  if (dims.size() > 1) y = passes.define("bins", y);
  for (const std::size_t dim : dims | std::views::reverse | std::views::drop(1))
    y = passes.forward(y, dim);
  return parts_of(passes, normalised(y, shape, dims, options.norm, FftNorm::forward, passes.type()),
                  caller);
}

Func irfft(const ComplexTensor& x, const Expr& n, const FftOptions& options, const Caller& caller) {
  using namespace fourier;
  Passes passes(type_for({x.real, x.imag}, caller), options.name, caller);
  Signal y = signal_of(x, passes.type(), caller);
  const Dims dims = dims_among(y.shape, options, caller);
  const Indices shape = replaced(y.shape, dims.back(), n);
  check_lengths(shape, dims, caller);
  if (const Expr& bins = y.shape[dims.back()]; !are_equal(bins, n / 2 + 1)) {
    throw AlgorithmError(fmt::format("irfft needs {} bins for {} points, but is given {}.",
                                     (n / 2 + 1).to_string(), n.to_string(), bins.to_string()),
                         caller);
  }
  for (const std::size_t dim : dims | std::views::take(dims.size() - 1))
    y = passes.backward(y, dim);
  y = real_backward(passes, y, dims.back(), n);
  return part_of(passes, normalised(y, shape, dims, options.norm, FftNorm::backward, passes.type()),
                 &Complex::real, "real", caller);
}

}  // namespace tw
