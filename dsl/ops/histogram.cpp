#include "dsl/ops/histogram.h"

#include <fmt/core.h>

#include <cmath>

#include "dsl/front/value.h"
#include "dsl/ops/shapes.h"

namespace tw {

Func histogram(const Tensor& x, const Operand& bins, const Operand& low, const Operand& high,
               const std::string& name) {
  const Caller& caller = bins.where;
  const ir::Index count = front::to_size(bins, "the number of bins", caller);
  if (count == 0) throw AlgorithmError("a histogram needs at least 1 bin.", caller);
  const std::optional<double> first = front::number_of(low), last = front::number_of(high);
  if (first && last && (*first >= *last || !std::isfinite(*last - *first))) {
    throw AlgorithmError(
        fmt::format("a histogram needs a finite range with low < high, not {} to {}.", *first,
                    *last),
        caller);
  }
  std::vector<Axis> axes;
  for (const Expr& extent : x.shape(caller))
    axes.emplace_back(fmt::format("histogram_i{}", axes.size()), extent);
  const Type type = ir::is_float(x.type()) ? ir::arithmetic_type(x.type()) : f64;
  const Expr value = cast(type, x(ops::indices_of(axes), caller));
  const Expr from = cast(type, low), to = cast(type, high);
  const Expr bin = cast(i32, (value - from) * cast(type, bins) / (to - from));

  const Axis each("bin", bins);
  Func counts(name, {}, caller);
  counts(each) = cast(i64, 0);
  counts.over(axes).where((from <= value) & (value <= to))(ops::index_up_to(bin, bins - 1)) += 1;
  return counts;
}

}  // namespace tw
