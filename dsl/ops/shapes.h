// The shapes that ops share, so that their sizes and axes are named alike throughout.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "dsl/ops/choices.h"

namespace tw::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Indices = std::vector<Expr>;

/// Nothing for a size that depends on a Dim.
[[nodiscard]] std::optional<std::int64_t> fixed_size(const Expr& size);
[[nodiscard]] Indices indices_of(const std::vector<Axis>& axes);
[[nodiscard]] Indices extents_of(const std::vector<Axis>& axes);
[[nodiscard]] Indices joined(Indices first, const Indices& rest);

/// The axes of a tensor of any "rank": the last of f < J, g < K, h < L, i < M, j < N.
[[nodiscard]] std::vector<Axis> any_rank(Choices& choices);
/// A dimension's number, which counts from the end if it is negative.
[[nodiscard]] std::size_t dimension(Choices& choices, const std::string& name, std::size_t rank);

/// A tensor of any rank, with the "axes" that a reduction removes.
struct Rows {
  Indices shape;
  Indices all;
  Indices kept;
  std::vector<Axis> reduced;
};
[[nodiscard]] Rows any_rows(Choices& choices);

/// A batch of images [N, C, ...] with 1 to 3 more sizes: L, or H and W, or D, H and W.
struct Images {
  Expr batch;
  Expr channels;
  Indices sides;
  bool channels_last = false;
  std::vector<int> order;  ///< The storage order that "memory_format" asks for.

  [[nodiscard]] Indices shape() const { return joined({batch, channels}, sides); }
};
[[nodiscard]] Images any_images(Choices& choices, std::size_t sides,
                                std::int64_t channel_groups = 1);

/// Positions in an image: the last of o, p, q.
[[nodiscard]] std::vector<Axis> position_axes(const Indices& extents);
/// Positions in a window: the last of t, r, s.
[[nodiscard]] std::vector<Axis> window_axes(const Indices& extents);

}  // namespace tw::ops
