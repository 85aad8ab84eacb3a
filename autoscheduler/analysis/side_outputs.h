// Finds the Funcs that another kernel can compute on the side, from the elements that it already
// has.
//
//   d_x(i, j) = a row of d_y and of x, and two sums along that row
//   d_scale(j) = sum(i, d_y(i, j) * x(i, j))
//
// A kernel of its own for d_scale would read d_y and x again. As a *side output* of the kernel of
// d_x, it gets a partial sum from each block, and a small kernel adds those up. A map of a tensor
// that the kernel reads, such as an activation that a backward pass recomputes, is a side output
// too.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "autoscheduler/analysis/work.h"

namespace tw::autoscheduler {

struct SideOutput {
  Work work;
  /// For each axis of the kernel's root, the axis of `work` that moves with it. That one may
  /// reduce.
  std::map<std::string, std::string> axes;
  /// How many tensors of the root's size `work` need not load, since the kernel has them.
  int shared_tensors = 0;

  [[nodiscard]] bool reduces(const std::string& root_axis) const;
};

/// Whether `work` is a large sum of columns: a reduction over the outermost dimension of what it
/// reads, in which no element is used for several results.
[[nodiscard]] bool reduces_columns(const ir::Program& program, const Work& work);

/// Returns `work` as a side output of the kernel of the pointwise Func `root`, if `work` has a term
/// for each element of `root`, and reads `root` or one of its operands element by element.
[[nodiscard]] std::optional<SideOutput> as_side_output(const Work& root, const Work& work);

}  // namespace tw::autoscheduler
