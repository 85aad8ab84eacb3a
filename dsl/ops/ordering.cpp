#include "dsl/ops/histogram.h"
#include "dsl/ops/shapes.h"
#include "dsl/ops/sort.h"

namespace tw::ops {
namespace {

Input input_of_any_type(Choices& choices) {
  const Precision dtype =
      choices.precision({"f64", "bool", "u8", "i8", "u16", "i16", "u32", "i32", "i64"});
  return {"x", dtype.storage, extents_of(any_rank(choices))};
}

int sorted_axis(Choices& choices, const Input& x) {
  return static_cast<int>(dimension(choices, "axis", x.shape().size()));
}

Sorted sorted_by(Choices& choices, const Input& x) {
  return sort(x, {.axis = sorted_axis(choices, x),
                  .descending = choices.flag("descending", false),
                  .name = "sorted"});
}

Pipeline with_results(Choices& choices, const Input& x, const Sorted& sorted) {
  std::vector<Result> results = {sorted.values};
  if (choices.flag("indices", false)) results.emplace_back(sorted.indices);
  return {choices.op(), {x}, results};
}

Pipeline elements_in_order(Choices& choices) {
  const Input x = input_of_any_type(choices);
  return with_results(choices, x, sorted_by(choices, x));
}

Pipeline positions_in_order(Choices& choices) {
  const Input x = input_of_any_type(choices);
  return Pipeline(choices.op(), {x}, {sorted_by(choices, x).indices});
}

Pipeline top_elements(Choices& choices) {
  const Input x = input_of_any_type(choices);
  const std::int64_t k = choices.integer("k", 8, 0);
  const TopKOptions options{sorted_axis(choices, x), choices.flag("largest", true), "top"};
  return with_results(choices, x, top_k(x, k, options));
}

Pipeline counts_by_bin(Choices& choices) {
  const Input x = input_of_any_type(choices);
  const std::int64_t bins = choices.integer("bins", 100, 1);
  const double low = choices.real("low", 0), high = choices.real("high", 1);
  return Pipeline(choices.op(), {x}, {histogram(x, bins, low, high, "y")});
}

}  // namespace

std::vector<Entry> ordering_entries() {
  return {
      {"sort", "x in stable order along axis", elements_in_order},
      {"argsort", "the i64 positions that put x in stable order along axis", positions_in_order},
      {"top_k", "the k largest elements of x along axis, in order", top_elements},
      {"histogram", "the i64 number of elements of x in each of equal bins from low to high",
       counts_by_bin},
  };
}

}  // namespace tw::ops
