#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

Entry reduction(const std::string& name, const std::string& summary,
                Expr (*over)(const Axes&, const Operand&)) {
  return {name, summary, [over](Choices& choices) {
            const Precision dtype = choices.precision();
            const auto [shape, all, kept, along] = any_rows(choices);
            const Input x("x", dtype.storage, shape);
            const Func reduced("reduced"), y("y");
            reduced(kept) = over(along, x(all));
            y(kept) = reduced.type() == i64 ? Expr(reduced(kept)) : dtype.result(reduced(kept));
            return Pipeline(choices.op(), {x}, {y});
          }};
}

Pipeline variance(Choices& choices) {
  const Precision dtype = choices.precision();
  const auto [shape, all, kept, along] = any_rows(choices);
  Expr count = 1;
  for (const Axis& axis : along) count = count * axis.extent();
  const Input x("x", dtype.storage, shape);
  const Func average("mean"), squares("squares"), y("y");
  average(kept) = mean(along, x(all));
  squares(kept) = sum(along, pow(x(all) - average(kept), 2));
  y(kept) = dtype.result(squares(kept) / maximum(count - choices.integer("correction", 1, 0), 0));
  return Pipeline(choices.op(), {x}, {y});
}

}  // namespace

std::vector<Entry> reduction_entries() {
  return {
      reduction("sum", "the sum of x over axes", sum),
      reduction("product", "the product of x over axes", product),
      reduction("mean", "the mean of x over axes", mean),
      {"variance", "the squared deviations of x over axes, over their count less correction",
       variance},
      reduction("min", "the least of x over axes", min),
      reduction("max", "the greatest of x over axes", max),
      reduction("argmin", "the i64 position of the first least of x over axes", argmin),
      reduction("argmax", "the i64 position of the first greatest of x over axes", argmax),
  };
}

}  // namespace tw::ops
