#include <algorithm>
#include <numeric>

#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

// The settings, input and axes that ordinary and transposed convolutions share.
struct Layer {
  Layer(Choices& choices, std::size_t sides, bool depthwise)
      : dtype(choices.precision()),
        groups(depthwise ? choices.integer("C", 64, 1) : choices.integer("groups", 1, 1)),
        images(any_images(choices, sides, groups)),
        filters(choices.size("K", depthwise ? groups : 64, groups)),
        kernel(choices.integers("kernel", {3}, 1, sides)),
        stride(choices.integers("stride", {1}, 1, sides)),
        dilation(choices.integers("dilation", {1}, 1, sides)),
        x("x", dtype.storage, images.shape(), images.order),
        n("n", images.batch),
        k("k", filters),
        c("c", images.channels / groups) {}

  // In a depthwise layer each filter reads one input channel, so there is no sum over channels.
  [[nodiscard]] bool sums_channels() const { return groups == 1 || fixed_size(c.extent()) != 1; }
  [[nodiscard]] Expr channel_in_group() const { return sums_channels() ? Expr(c) : Expr(0); }
  [[nodiscard]] Expr channel() const {
    return groups == 1 ? Expr(c) : k / (filters / groups) * c.extent() + channel_in_group();
  }

  // Returns the axes to sum over: the window and the channel, with the contiguous axis last.
  [[nodiscard]] Axes with_channels(std::vector<Axis> window) const {
    if (sums_channels()) window.insert(images.channels_last ? window.end() : window.begin(), c);
    return window;
  }

  // Applies the epilogue (the optional bias and ReLU) to `value`, and builds the pipeline.
  [[nodiscard]] Pipeline finish(Choices& choices, const Input& w, const Indices& at,
                                Expr value) const {
    std::vector<Argument> arguments = {x, w};
    if (choices.flag("bias", true)) {
      const Input b("b", dtype.storage, {filters});
      arguments.emplace_back(b);
      value = value + b(k);
    }
    const Func y("y", images.order);
    y(at) = dtype.result(choices.flag("relu", false) ? relu(value) : value);
    return Pipeline(choices.op(), arguments, {y});
  }

  Precision dtype;
  std::int64_t groups;
  Images images;
  Expr filters;
  Integers kernel, stride, dilation;
  Input x;
  Axis n, k, c;
};

Pipeline convolution(Choices& choices, std::size_t sides, bool depthwise) {
  const Layer layer(choices, sides, depthwise);
  const auto& [dtype, groups, images, filters, kernel, stride, dilation, x, n, k, c] = layer;
  const bool same = choices.is("padding", "same");
  if (same && std::ranges::max(stride) > 1) choices.refuse("stride", "1 with padding=same");
  Integers padding = same ? Integers(sides) : choices.integers("padding", {0}, 0, sides);
  Indices extents = images.sides;
  for (std::size_t d = 0; d < sides; ++d) {
    const std::int64_t reach = dilation[d] * (kernel[d] - 1);
    if (same) padding[d] = reach / 2;
    if (!same) extents[d] = (extents[d] + 2 * padding[d] - reach - 1) / stride[d] + 1;
  }
  const std::vector<Axis> position = position_axes(extents);
  const std::vector<Axis> window = window_axes({kernel.begin(), kernel.end()});
  Indices source = {n, layer.channel()};
  for (std::size_t d = 0; d < sides; ++d) {
    source.push_back(position[d] * stride[d] + window[d] * dilation[d] - padding[d]);
  }
  const Input w("w", dtype.storage, joined({filters, c.extent()}, extents_of(window)),
                images.order);
  const Indices tap = joined({k, layer.channel_in_group()}, indices_of(window));
  const Indices at = joined({n, k}, indices_of(position));
  const Func conv("conv", images.order);
  conv(at) =
      sum(layer.with_channels(window), dtype.operand(pad(x)(source)) * dtype.operand(w(tap)));
  return layer.finish(choices, w, at, conv(at));
}

// The filter taps that contribute to one phase of a transposed convolution, along one spatial
// dimension. The output at `stride * m + phase` is the sum over t < count of
//   x(m + shift - t * source_step) * w(first + t * step).
// With 3 taps, stride 2 and padding 1: y(2m) = x(m) w(1), y(2m + 1) = x(m + 1) w(0) + x(m) w(2).
struct Taps {
  std::int64_t phase, count, first, step, shift, source_step;
};

// Returns the taps of each output phase. Phases that no tap reaches are left out.
std::vector<Taps> phases_of(std::int64_t kernel, std::int64_t stride, std::int64_t dilation,
                            std::int64_t padding) {
  const std::int64_t common = std::gcd(stride, dilation);
  const std::int64_t step = stride / common;
  std::vector<Taps> phases;
  for (std::int64_t first = 0; first < std::min(kernel, step); ++first) {
    const std::int64_t lands = first * dilation - padding;
    const std::int64_t phase = (lands % stride + stride) % stride;
    phases.push_back({phase, (kernel - first + step - 1) / step, first, step,
                      (phase - lands) / stride, dilation / common});
  }
  return phases;
}

// One phase of the output is an ordinary convolution with the taps that reach it.
Func phase_convolution(const Layer& layer, const Input& w, const std::vector<Taps>& taps,
                       const Indices& sides) {
  std::string name = "phase";
  Indices extents, counts;
  for (std::size_t d = 0; d < taps.size(); ++d) {
    name += "_" + std::to_string(taps[d].phase);
    extents.push_back((sides[d] - 1) / layer.stride[d] + 1);
    counts.emplace_back(taps[d].count);
  }
  const std::vector<Axis> position = position_axes(extents), window = window_axes(counts);
  Indices source = {layer.n, layer.channel()};
  Indices tap = {layer.channel(),
                 layer.groups == 1 ? Expr(layer.k) : layer.k % (layer.filters / layer.groups)};
  for (std::size_t d = 0; d < taps.size(); ++d) {
    source.push_back(position[d] + taps[d].shift - window[d] * taps[d].source_step);
    tap.push_back(taps[d].first + window[d] * taps[d].step);
  }
  Func phase(name, layer.images.order);
  phase(joined({layer.n, layer.k}, indices_of(position))) =
      sum(layer.with_channels(window),
          layer.dtype.operand(pad(layer.x)(source)) * layer.dtype.operand(w(tap)));
  return phase;
}

// Selects the phase of the output at `position`, given its phases `chosen` along the first spatial
// dimensions. It selects along one dimension at a time, so that each can be partitioned on its own.
Expr interleaved(const Layer& layer, const Input& w, const Integers& padding,
                 const std::vector<Axis>& position, std::vector<Taps> chosen) {
  const std::size_t d = chosen.size();
  if (d == position.size()) {
    Indices coarse = {layer.n, layer.k};
    for (std::size_t side = 0; side < d; ++side)
      coarse.push_back(position[side] / layer.stride[side]);
    return phase_convolution(layer, w, chosen, extents_of(position))(coarse);
  }
  const std::int64_t stride = layer.stride[d];
  const std::vector<Taps> reached =
      phases_of(layer.kernel[d], stride, layer.dilation[d], padding[d]);
  std::optional<Expr> value;
  if (std::ssize(reached) < stride) value = 0.0;
  chosen.emplace_back();
  for (const Taps& taps : reached) {
    chosen.back() = taps;
    const Expr own = interleaved(layer, w, padding, position, chosen);
    value = value ? select(position[d] % stride == taps.phase, own, *value) : own;
  }
  return *value;
}

// Computes each phase of the output separately and interleaves the phases. Unlike a convolution of
// a zero-stuffed input, this multiplies no inserted zeros.
Pipeline transposed_convolution(Choices& choices, std::size_t sides) {
  const Layer layer(choices, sides, false);
  const auto& [dtype, groups, images, filters, kernel, stride, dilation, x, n, k, c] = layer;
  const Integers padding = choices.integers("padding", {0}, 0, sides);
  const Integers extra = choices.integers("output_padding", {0}, 0, sides);
  Indices extents;
  for (std::size_t d = 0; d < sides; ++d) {
    if (extra[d] >= std::max(stride[d], dilation[d]))
      choices.refuse("output_padding", "below the stride or the dilation");
    extents.push_back((images.sides[d] - 1) * stride[d] - 2 * padding[d] +
                      dilation[d] * (kernel[d] - 1) + extra[d] + 1);
  }
  const Input w("w", dtype.storage,
                joined({images.channels, filters / groups}, {kernel.begin(), kernel.end()}),
                images.order);
  const std::vector<Axis> position = position_axes(extents);
  const Indices at = joined({n, k}, indices_of(position));
  return layer.finish(choices, w, at, interleaved(layer, w, padding, position, {}));
}

}  // namespace

std::vector<Entry> convolution_entries() {
  const auto plain = [](std::size_t sides, bool depthwise = false) {
    return [=](Choices& choices) { return convolution(choices, sides, depthwise); };
  };
  const auto transposed = [](std::size_t sides) {
    return [=](Choices& choices) { return transposed_convolution(choices, sides); };
  };
  return {
      {"conv1d", "x[N, C, L] convolved with w[K, C / groups, kernel], + b[K]", plain(1)},
      {"conv2d", "x[N, C, H, W] convolved with w[K, C / groups, kernel...], + b[K]", plain(2)},
      {"conv3d", "x[N, C, D, H, W] convolved with w[K, C / groups, kernel...], + b[K]", plain(3)},
      {"depthwise_conv2d", "conv2d with groups = C, a fixed size", plain(2, true)},
      {"conv_transpose1d", "x[N, C, L] spread by w[C, K / groups, kernel], + b[K]", transposed(1)},
      {"conv_transpose2d", "x[N, C, H, W] spread by w[C, K / groups, kernel...], + b[K]",
       transposed(2)},
      {"conv_transpose3d", "x[N, C, D, H, W] spread by w[C, K / groups, kernel...], + b[K]",
       transposed(3)},
  };
}

}  // namespace tw::ops
