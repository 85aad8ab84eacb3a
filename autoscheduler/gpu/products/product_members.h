// Finds the matmuls of a fusion group, and describes them in terms of the axes of its root.
#pragma once

#include "autoscheduler/gpu/products/product.h"

namespace tw::autoscheduler::gpu {

struct Contraction {
  const Member* member = nullptr;
  Product product;
  /// A reduction over windows of the convolution's result, which is then never stored. For a small
  /// window, as of a max pool, the convolution is computed once for each position in the window.
  const Member* pool = nullptr;
  /// If not 0, the window is a large part of an image, as for a global mean. Its axes are then this
  /// many of the last axes of M, with a '%' after their names, and a block loops over their tiles.
  std::size_t pooled_axes = 0;
  /// A tile must span all of N, because a member reduces along N, as a layer norm does. The root
  /// need not have that axis.
  bool has_whole_columns = false;
};

/// The short axes along which the root interleaves the results of its matmuls, such as the phases
/// of a transposed convolution. No other member has these axes, and a tile covers them whole.
[[nodiscard]] Axes phase_axes(const FusionGroup& kernel);

/// Whether two matmuls of a kernel take equally many K steps, so that they can share a K loop.
[[nodiscard]] bool step_alike(const Product& a, const Product& b);

/// The kernel's matmuls, the deepest first, if all members can share one tiling, and otherwise
/// none. The matmuls must have the same axes and must not read other members. Any other reduction
/// must be a pool, or run over result rows that fit in one tile.
[[nodiscard]] std::vector<Contraction> contractions_of(const FusionGroup& kernel);

/// Counts the distinct A operands. Windows of one tensor with different offsets or sizes count
/// separately, since each needs its own tile in shared memory.
[[nodiscard]] int count_first_sides(const std::vector<Contraction>& contractions);

}  // namespace tw::autoscheduler::gpu
