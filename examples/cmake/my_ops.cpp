#include <tilewright.h>

using namespace tw;

Pipeline squared_relu(Type dtype) {
  const Dim rows("M"), columns("N");
  const Input x("x", dtype, {rows, columns});
  const Axis i("i", rows), j("j", columns);
  const Func y("y");
  y(i, j) = cast(dtype, relu(x(i, j)) * x(i, j));
  return Pipeline("squared_relu", {x}, {y});
}
TILEWRIGHT_EXPORT(squared_relu);

Pipeline row_length(const Parameters& parameters) {
  const Type dtype = parameters.get("dtype", f32);
  const double epsilon = parameters.get("epsilon", 0.0);  // Keeps the gradient finite at 0.
  const Dim rows("M"), columns("N");
  const Input x("x", dtype, {rows, columns});
  const Axis i("i", rows), j("j", columns);
  const Func squares("squares"), y("y");
  squares(i) = sum(j, x(i, j) * x(i, j));
  y(i) = cast(dtype, sqrt(squares(i) + epsilon));
  return Pipeline("row_length", {x}, {y});
}
TILEWRIGHT_EXPORT(row_length);
