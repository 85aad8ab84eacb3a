#include "dsl/ops/fft/passes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "dsl/front/value.h"

namespace tw::fourier {
namespace {

using Radices = std::vector<std::int64_t>;

/// A thread holds all the points of a short transform in its registers.
constexpr std::int64_t kLargestRadix = 16;
/// A length with a larger prime factor goes through a convolution.
constexpr std::int64_t kLargestPrime = 19;
/// The most bytes of complex numbers that one GPU block is expected to hold. Where the transformed
/// dimension is not the last, the block needs several neighbouring rows to coalesce its accesses.
constexpr std::int64_t kBytesInABlock = 65536;
constexpr std::int64_t kNeighbouringRows = 8;

bool has_small_factors(std::int64_t n) {
  for (std::int64_t factor = 2; factor <= kLargestPrime; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

/// The fewest radices of at least `least` whose product is `n`, as even as possible, in rising
/// order. Empty if there are none. With the largest last, the passes before it have long vectors.
Radices radices_of(std::int64_t n, std::int64_t least = 2) {
  const auto cost = [](const Radices& it) {
    return std::pair(it.size(), std::reduce(it.begin(), it.end()));
  };
  Radices best;
  for (std::int64_t radix = least; radix <= std::min(n, kLargestPrime); ++radix) {
    if (n % radix != 0 || (radix > kLargestRadix && radix % 2 == 0)) continue;
    Radices all = radices_of(n / radix, radix);
    if (all.empty() && radix != n) continue;
    all.insert(all.begin(), radix);
    if (best.empty() || cost(all) < cost(best)) best = all;
  }
  return best;
}

/// The least power of two, or 3 or 5 times one, that is at least `n`.
std::int64_t fast_length(std::int64_t n) {
  std::int64_t best = ir::kUnbounded;
  for (std::int64_t length : {1, 3, 5}) {
    while (length < n) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

/// Replaces `count` of `items`, from `first` on, by `others`.
template <class Item>
std::vector<Item> spliced(const std::vector<Item>& items, std::size_t first, std::size_t count,
                          const std::vector<Item>& others) {
  std::vector<Item> all(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(first));
  all.insert(all.end(), others.begin(), others.end());
  all.insert(all.end(), items.begin() + static_cast<std::ptrdiff_t>(first + count), items.end());
  return all;
}

Signal with_parts_swapped(const Signal& x) {
  return {x.shape, [x](const Indices& at) {
            const Complex value = x.at(at);
            return Complex{value.imag, value.real};
          }};
}

/// exp(-2 pi i a b / n) for a < `rows` and b < `columns`, where n is their product.
Signal twiddles(std::int64_t rows, std::int64_t columns) {
  return {{rows, columns},
          [n = rows * columns](const Indices& at) { return root_of_unity(at[0] * at[1], n); }};
}

}  // namespace

Indices replaced(Indices indices, std::size_t dim, const Expr& index) {
  indices[dim] = index;
  return indices;
}

std::vector<Axis> axes_over(const Indices& shape) {
  std::vector<Axis> axes;
  for (const Expr& size : shape) axes.emplace_back(fmt::format("fft_i{}", axes.size()), size);
  return axes;
}

Passes::Passes(Type type, std::string name, Caller caller)
    : type_(type), name_(std::move(name)), caller_(std::move(caller)) {}

Func Passes::declare(const std::string& role) const {
  return Func(name_.empty() ? "" : name_ + "_" + role, {}, caller_);
}

Signal Passes::define(const std::string& role, const Signal& x) {
  const std::vector<Axis> axes = axes_over(x.shape);
  return define(role, axes, x.at(ops::indices_of(axes)));
}

Signal Passes::define(const std::string& role, const std::vector<Axis>& axes,
                      const Complex& value) {
  const Func func = declare(role + std::to_string(counts_[role]++));
  func(ops::indices_of(axes), caller_) = {narrow(type_, value.real), narrow(type_, value.imag)};
  return {ops::extents_of(axes), [func, caller = caller_](const Indices& at) {
            return Complex{func(at, caller)[0], func(at, caller)[1]};
          }};
}

Signal Passes::forward(const Signal& x, std::size_t dim) {
  const std::optional<std::int64_t> n = ops::fixed_size(x.shape[dim]);
  if (n == 1) return x;
  if (!n || !has_small_factors(*n)) return by_convolution(x, dim);
  const bool is_last =
      std::all_of(x.shape.begin() + static_cast<std::ptrdiff_t>(dim) + 1, x.shape.end(),
                  [](const Expr& size) { return ops::fixed_size(size) == 1; });
  const std::int64_t held = kBytesInABlock / 2 / ir::bytes_of(type_);
  if (*n <= (is_last ? held : held / kNeighbouringRows)) return by_passes(x, dim, *n);
  const double digits = std::log2(static_cast<double>(*n));
  const double steps = std::ceil(digits / std::log2(held / kNeighbouringRows));
  auto rows = static_cast<std::int64_t>(std::round(std::exp2(digits / steps)));
  while (*n % rows != 0) --rows;
  return in_two_steps(x, dim, rows, *n / rows);
}

// Swapping the parts of z gives i times its conjugate, which reverses the direction of a transform.
Signal Passes::backward(const Signal& x, std::size_t dim) {
  return with_parts_swapped(forward(with_parts_swapped(x), dim));
}

/// `x` has the dimensions k and m at `dim`, and holds bin k of the transform of the points m,
/// m + M, m + 2 M, ... where M is the extent of m. The result has `radix` times as many bins.
Signal Passes::pass(const Signal& x, std::size_t dim, std::int64_t radix) {
  const std::int64_t bins = *ops::fixed_size(x.shape[dim]);
  const std::int64_t rest = *ops::fixed_size(x.shape[dim + 1]) / radix;
  const Axis q("fft_q", radix), k("fft_k", bins), m("fft_m", rest);
  const std::vector<Axis> outer = axes_over(spliced(x.shape, dim, 2, {}));

  std::vector<Complex> points;
  for (std::int64_t r = 0; r < radix; ++r)
    points.push_back(x.at(spliced<Expr>(ops::indices_of(outer), dim, 0, {k, r * rest + m})));
  if (bins > 1) {
    const Signal table = define("twiddles", twiddles(radix, bins));
    for (std::int64_t r = 1; r < radix; ++r) points[r] = points[r] * table.at({r, k});
  }
  points = short_transform(points);
  Complex result = points.back();
  for (std::int64_t r = radix - 1; r-- > 0;) result = either(q == r, points[r], result);

  const Signal y = define("pass", spliced(outer, dim, 0, {q, k, m}), result);
  return {spliced<Expr>(x.shape, dim, 2, {radix * bins, rest}), [y, dim, bins](const Indices& at) {
            return y.at(spliced<Expr>(at, dim, 1, {at[dim] / bins, at[dim] % bins}));
          }};
}

Signal Passes::by_passes(const Signal& x, std::size_t dim, std::int64_t n) {
  Signal y{spliced<Expr>(x.shape, dim, 0, {1}),
           [x, dim](const Indices& at) { return x.at(spliced(at, dim, 1, {})); }};
  for (const std::int64_t radix : radices_of(n)) y = pass(y, dim, radix);
  return {x.shape,
          [y, dim](const Indices& at) { return y.at(spliced<Expr>(at, dim + 1, 0, {0})); }};
}

/// Bailey's four-step method. It views a long row as a matrix, and transforms first the columns and
/// then the rows of that matrix. The passes of each step can then share a kernel.
Signal Passes::in_two_steps(const Signal& x, std::size_t dim, std::int64_t rows,
                            std::int64_t columns) {
  const auto in_matrix = [&](const Indices& at) {
    return x.at(spliced<Expr>(at, dim, 2, {at[dim] * columns + at[dim + 1]}));
  };
  const Signal first = forward({spliced<Expr>(x.shape, dim, 1, {rows, columns}), in_matrix}, dim);
  const Signal table = define("twiddles", twiddles(rows, columns));
  const auto transposed = [&](const Indices& at) {
    const Indices place = {at[dim + 1], at[dim]};
    return first.at(spliced(at, dim, 2, place)) * table.at(place);
  };
  const Signal second = forward({spliced<Expr>(x.shape, dim, 1, {columns, rows}), transposed}, dim);
  return {x.shape, [second, dim, rows](const Indices& at) {
            return second.at(spliced<Expr>(at, dim, 1, {at[dim] / rows, at[dim] % rows}));
          }};
}

/// Bluestein's method. Since 2 j k = j^2 + k^2 - (k - j)^2, a transform is a convolution with a
/// chirp, between two multiplications by its conjugate. Transforms of any length of 2 n - 1 or more
/// compute that convolution.
Signal Passes::by_convolution(const Signal& x, std::size_t dim) {
  const Expr n = x.shape[dim];
  const std::int64_t length = fast_length(2 * ir::range_of(*front::plain_index(n)).max - 1);
  const auto chirp_at = [&](const Expr& j) { return root_of_unity(j * j, 2 * maximum(n, 1)); };
  const Signal chirp = define("chirp", {{n}, [&](const Indices& at) { return chirp_at(at[0]); }});

  const auto taps = [&](const Indices& at) {
    const Expr distance = minimum(at[0], length - at[0]);
    const Complex tap = scaled(conjugate(chirp_at(distance)), 1 / static_cast<double>(length));
    return either(distance < n, tap, {});
  };
  const Signal response = forward(define("chirp", {{length}, taps}), 0);

  const auto padded = [&](const Indices& at) {
    const Expr j = minimum(at[dim], n - 1);
    return either(at[dim] < n, x.at(replaced(at, dim, j)) * chirp.at({j}), {});
  };
  const Signal spectrum = forward({replaced(x.shape, dim, length), padded}, dim);
  const auto filtered = [&](const Indices& at) { return spectrum.at(at) * response.at({at[dim]}); };
  const Signal convolved = backward({spectrum.shape, filtered}, dim);
  return {x.shape, [convolved, chirp, dim](const Indices& at) {
            return convolved.at(at) * chirp.at({at[dim]});
          }};
}

}  // namespace tw::fourier
