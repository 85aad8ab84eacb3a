// Ops whose ranges come from data: sums of segments, and binary search.
#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

Pipeline segment_sum(Choices& choices) {
  const Precision dtype = choices.precision();
  const Expr M = choices.size("M", 65536), N = choices.size("N", 64), S = choices.size("S", 4096);
  const Input x("x", dtype.storage, {M, N}), offsets("offsets", i64, {S + 1});
  const Axis s("s", S), j("j", N), k("k", M);
  const Func total("total"), y("y");
  total(s, j) = sum(k.between(offsets(s), offsets(s + 1)), x(k, j));
  y(s, j) = dtype.result(total(s, j));
  return Pipeline(choices.op(), {x, offsets}, {y});
}

Pipeline search_sorted(Choices& choices) {
  const Precision dtype = choices.precision();
  const Expr M = choices.size("M", 65536), N = choices.size("N", 1024);
  const Input edges("edges", dtype.storage, {N}), x("x", dtype.storage, {M});
  const Axis i("i", M), k("k", N);
  const Func y("y");
  y(i) = bisect(k, choices.flag("right", false) ? edges(k) > x(i) : edges(k) >= x(i));
  return Pipeline(choices.op(), {edges, x}, {y});
}

}  // namespace

std::vector<Entry> segment_entries() {
  return {{"segment_sum", "the sum of the rows of x[M, N] between neighbouring offsets[S + 1]",
           segment_sum},
          {"search_sorted", "the i64 place of each of x[M] among the ascending edges[N]",
           search_sorted}};
}

}  // namespace tw::ops
