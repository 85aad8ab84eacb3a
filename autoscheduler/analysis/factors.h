// What the planners of every target know of a sum of products: each factor's reads and own axes.
#pragma once

#include <array>
#include <optional>

#include "autoscheduler/analysis/work.h"
#include "schedules/analysis/products.h"

namespace tw::autoscheduler {

struct Factor {
  ir::Expr value;
  std::vector<Access> reads;
  std::vector<Axis> own;  ///< The kept axes that the other factor does not use, in storage order.

  [[nodiscard]] bool uses(const std::string& axis) const { return sched::depends_on(value, axis); }
};

/// The two factors of `work`, in the order in which they were written, if it sums a product.
[[nodiscard]] std::optional<std::array<Factor, 2>> factors_in(const ir::Program& program,
                                                              const Work& work);

}  // namespace tw::autoscheduler
