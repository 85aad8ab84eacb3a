#include <fmt/core.h>

#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

enum class Pool : std::uint8_t { max, average };

// The windows of a pooling op. Each list has one entry for each spatial dimension.
struct Windows {
  std::vector<Axis> position;
  std::vector<Axis> offset;
  Indices source;
  Expr inside = true;  // False past the end of an adaptive window that is shorter than the longest.
  Expr count = 1;      // The divisor of an average.
};

// As in PyTorch, the first of a window's greatest elements gets all of the gradient.
Expr first_greatest(const Expr& greatest, const std::vector<Axis>& window, const Expr& element) {
  Expr position = 0;
  for (const Axis& axis : window) position = position * axis.extent() + axis;
  const Expr is_first = position == argmax(window, element);
  return differentiate_as(greatest, sum(window, select(is_first, element, 0)));
}

Pipeline pool_over(Choices& choices, Pool pool, const Precision& dtype, const Images& images,
                   const Windows& windows) {
  const Input x("x", dtype.storage, images.shape(), images.order);
  const Axis n("n", images.batch), c("c", images.channels);
  const double nothing = pool == Pool::max ? -kInfinity : 0;
  const Expr element =
      select(windows.inside, pad(x, nothing)(joined({n, c}, windows.source)), nothing);
  const Indices at = joined({n, c}, indices_of(windows.position));
  const Func pooled("pooled", images.order), y("y", images.order);
  pooled(at) = pool == Pool::max ? max(windows.offset, element) : sum(windows.offset, element);
  y(at) = dtype.result(pool == Pool::max ? first_greatest(pooled(at), windows.offset, element)
                                         : pooled(at) / windows.count);
  return Pipeline(choices.op(), {x}, {y});
}

Pipeline sliding_pool(Choices& choices, Pool pool, std::size_t sides) {
  const Precision dtype = choices.precision();
  const Images images = any_images(choices, sides);
  const Integers kernel = choices.integers("kernel", {2}, 1, sides);
  const Integers stride = choices.integers("stride", kernel, 1, sides);
  const Integers padding = choices.integers("padding", {0}, 0, sides);
  const Integers dilation =
      pool == Pool::max ? choices.integers("dilation", {1}, 1, sides) : Integers(sides, 1);
  const bool ceil_mode = choices.flag("ceil_mode", false);
  const bool counts_padding = pool == Pool::max || choices.flag("count_include_pad", true);
  Indices extents;
  for (std::size_t d = 0; d < sides; ++d) {
    if (2 * padding[d] > kernel[d]) choices.refuse("padding", "at most half the kernel");
    const Expr last_start = images.sides[d] + 2 * padding[d] - dilation[d] * (kernel[d] - 1) - 1;
    // With ceil_mode, the last window may extend past the end, but must not start in the padding.
    const Expr overhanging = minimum(last_start + stride[d] - 1, images.sides[d] + padding[d] - 1);
    extents.push_back((ceil_mode ? overhanging : last_start) / stride[d] + 1);
  }
  Windows windows{position_axes(extents), window_axes({kernel.begin(), kernel.end()})};
  for (std::size_t d = 0; d < sides; ++d) {
    const Expr start = windows.position[d] * stride[d] - padding[d];
    const std::int64_t margin = counts_padding ? padding[d] : 0;
    windows.source.push_back(start + windows.offset[d] * dilation[d]);
    windows.count = windows.count * (minimum(start + kernel[d], images.sides[d] + margin) -
                                     maximum(start, -margin));
  }
  return pool_over(choices, pool, dtype, images, windows);
}

// Window p of `outputs` runs from floor(p * side / outputs) up to ceil((p + 1) * side / outputs).
Pipeline adaptive_pool(Choices& choices, Pool pool, std::size_t sides) {
  const Precision dtype = choices.precision();
  const Images images = any_images(choices, sides);
  const Integers outputs = choices.integers("output_size", {1}, 1, sides);
  Indices longest;
  for (std::size_t d = 0; d < sides; ++d) {
    const Expr& side = images.sides[d];
    longest.push_back((side + outputs[d] - 1) / outputs[d] +
                      minimum(maximum(side % outputs[d] - 1, 0), 1));
  }
  Windows windows{position_axes({outputs.begin(), outputs.end()}), window_axes(longest)};
  for (std::size_t d = 0; d < sides; ++d) {
    const Expr start = windows.position[d] * images.sides[d] / outputs[d];
    const Expr end = ((windows.position[d] + 1) * images.sides[d] + outputs[d] - 1) / outputs[d];
    windows.source.push_back(start + windows.offset[d]);
    windows.inside = windows.inside & (windows.offset[d] < end - start);
    windows.count = windows.count * (end - start);
  }
  return pool_over(choices, pool, dtype, images, windows);
}

}  // namespace

std::vector<Entry> pooling_entries() {
  std::vector<Entry> entries;
  for (const Pool pool : {Pool::max, Pool::average}) {
    const char* word = pool == Pool::max ? "max" : "avg";
    const char* value = pool == Pool::max ? "greatest" : "mean";
    for (std::size_t sides = 1; sides <= 3; ++sides) {
      const char* x = sides == 1 ? "x[N, C, L]" : sides == 2 ? "x[N, C, H, W]" : "x[N, C, D, H, W]";
      entries.push_back({fmt::format("{}_pool{}d", word, sides),
                         fmt::format("the {} in each window of {}", value, x),
                         [=](Choices& choices) { return sliding_pool(choices, pool, sides); }});
      entries.push_back({fmt::format("adaptive_{}_pool{}d", word, sides),
                         fmt::format("the {} in each of output_size windows of {}", value, x),
                         [=](Choices& choices) { return adaptive_pool(choices, pool, sides); }});
    }
  }
  return entries;
}

}  // namespace tw::ops
