// Where a kernel may use the less accurate maths functions, which take fewer instructions.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

class Precision {
 public:
  explicit Precision(const Kernel& kernel);

  /// Whether the fast form of `apply` is accurate enough. All are if the kernel stores only f16 and
  /// bf16. Beside the rounding of tensor-core operands, so is an exp2 that flushes subnormals.
  [[nodiscard]] bool may_be_fast(const ir::Apply& apply) const;

  /// Whether `apply` is a fast a / (1 + exp(x)). Its divisor is at least 1, so needs no scaling.
  [[nodiscard]] bool is_fast_sigmoid(const ir::Apply& apply) const;
  /// Whether such a sigmoid takes its reciprocal from a polynomial. Between two matmuls, its two
  /// special functions would otherwise take longer than both.
  [[nodiscard]] bool spares_special_functions() const { return chains_products_; }

 private:
  bool results_are_16_bit_ = true;
  bool has_product_ = false;
  bool chains_products_ = false;
};

}  // namespace tw::tile
