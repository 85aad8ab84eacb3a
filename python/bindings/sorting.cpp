// Binds sort, top_k and histogram.
#include "dsl/ops/histogram.h"
#include "dsl/ops/sort.h"
#include "python/bindings/dsl.h"

namespace tw::python {

void bind_sorting(py::module_& module) {
  using py::literals::operator""_a;
  module.def(
      "sort",
      [](const Tensor& x, int axis, bool descending, py::handle bound, const std::string& name) {
        SortOptions options{.axis = axis, .descending = descending, .name = name};
        if (!bound.is_none()) options.bound = to_operand(bound);
        const Sorted sorted = sort(x, options, user_line());
        return std::pair(sorted.values, sorted.indices);
      },
      "x"_a, py::kw_only(), "axis"_a = -1, "descending"_a = false, "bound"_a = py::none(),
      "name"_a = "",
      "Sorts x stably along an axis, and returns the Funcs (values, indices). With a bound, the "
      "integers of x are first clamped to 0 .. bound - 1.");
  module.def(
      "top_k",
      [](const Tensor& x, py::handle k, int axis, bool largest, const std::string& name) {
        const Sorted top = top_k(x, to_operand(k), {axis, largest, name});
        return std::pair(top.values, top.indices);
      },
      "x"_a, "k"_a, py::kw_only(), "axis"_a = -1, "largest"_a = true, "name"_a = "",
      "Returns the Funcs (values, indices) of the k largest or smallest of x along an axis, in "
      "order.");
  module.def(
      "histogram",
      [](const Tensor& x, py::handle bins, py::handle low, py::handle high,
         const std::string& name) {
        return histogram(x, to_operand(bins), to_operand(low), to_operand(high), name);
      },
      "x"_a, "bins"_a, "low"_a, "high"_a, py::kw_only(), "name"_a = "",
      "Returns a Func with the number of elements of x in each of `bins` equal bins from low to "
      "high.");
}

}  // namespace tw::python
