// Counts the elements of a tensor by bin, with one scatter.
#pragma once

#include <string>

#include "dsl/tensor.h"

namespace tw {

/// Cuts low .. high into `bins` equal bins, and returns the i64 number of elements of `x` in each,
/// as torch.histc does. A bin includes its lower edge, and the last bin includes `high` too. NaN
/// and elements outside the range are not counted. `low` and `high` may come from data, but use no
/// Axis.
[[nodiscard]] Func histogram(const Tensor& x, const Operand& bins, const Operand& low,
                             const Operand& high, const std::string& name = "");

}  // namespace tw
