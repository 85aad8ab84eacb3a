// Shapes that several ops share, so that all of them name their sizes and axes alike.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "dsl/ops/choices.h"

namespace tw::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Indices = std::vector<Expr>;

/// Returns the value of `size`, or nothing if it depends on a Dim.
[[nodiscard]] std::optional<std::int64_t> fixed_size(const Expr& size);
/// Clamps `value`, which may come from data, to 0 .. most, and makes an index of it. A read there
/// needs no check, and the index algebra simplifies arithmetic on it, such as a split into digits.
[[nodiscard]] Expr index_up_to(const Expr& value, const Expr& most);
[[nodiscard]] Indices indices_of(const std::vector<Axis>& axes);
[[nodiscard]] Indices extents_of(const std::vector<Axis>& axes);
[[nodiscard]] Indices joined(Indices first, const Indices& rest);

/// Reads the setting "rank", and returns that many axes from the end of the list f < J, g < K, h <
/// L, i < M, j < N. Rank 2 gives i < M and j < N.
[[nodiscard]] std::vector<Axis> any_rank(Choices& choices);
/// Reads the setting `name` as a dimension number. A negative number counts from the end.
[[nodiscard]] std::size_t dimension(Choices& choices, const std::string& name, std::size_t rank);

/// A tensor of any rank, whose axes are divided into those that the setting "axes" reduces and
/// those that are kept.
struct Rows {
  Indices shape;
  Indices all;
  Indices kept;
  std::vector<Axis> reduced;
};
[[nodiscard]] Rows any_rows(Choices& choices);

/// A batch of images [N, C, ...]. `sides` holds its spatial sizes: L, or H and W, or D, H and W.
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

/// Returns the axes over an image's positions, named q in 1D, p and q in 2D, and o, p and q in 3D.
[[nodiscard]] std::vector<Axis> position_axes(const Indices& extents);
/// Returns the axes over a window, named s in 1D, r and s in 2D, and t, r and s in 3D.
[[nodiscard]] std::vector<Axis> window_axes(const Indices& extents);

}  // namespace tw::ops
