// A Func seen as a matrix product, from the structure of its indices.
#pragma once

#include <array>
#include <optional>

#include "autoscheduler/gpu/common.h"

namespace tw::autoscheduler::gpu {

struct Side {
  std::string operand;  ///< What `stage` can call it. Empty if it reads nothing.
  Axes axes;            ///< That it alone uses, in storage order.
  /// If not 0, the other side sees the last of them only divided by this, so a tile must divide it.
  std::int64_t period = 0;
  int bytes = 4;            ///< Of an element.
  int run = 1;              ///< How many elements one load brings.
  bool along_depth = true;  ///< Or along its own axes.
  bool is_plain = true;     ///< One read, with nothing computed from it.
};

struct Product {
  std::array<Side, 2> sides;  ///< The second has the Func's innermost axis, unless that is a batch.
  Axes batch;
  std::int64_t depth = 1;
  bool on_tensor_cores = false;
};

/// Nothing, unless `work` sums a product in which each factor is reused across the other's axes.
[[nodiscard]] std::optional<Product> product_of(const sched::Scheduled& scheduled,
                                                const Work& work);

}  // namespace tw::autoscheduler::gpu
