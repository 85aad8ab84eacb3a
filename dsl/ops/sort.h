// Sorting along one axis of a tensor. These functions only define Funcs, so a schedule treats a
// sort like the rest of the algorithm.
//
// The order is that of PyTorch's stable sort: NaN is above every number, -0.0 equals 0.0, and equal
// elements keep their order, whether the sort ascends or descends.
#pragma once

#include <optional>
#include <string>

#include "dsl/tensor.h"

namespace tw {

/// Elements in order, and the i64 position that each had along the sorted axis. A schedule refers
/// to them as NAME_values and NAME_indices, and to the Funcs before them as NAME_pass0 and so on.
struct Sorted {
  Func values;
  Func indices;
};

struct SortOptions {
  int axis = -1;  ///< A negative number counts from the end.
  bool descending = false;
  /// If set, the elements are integers, and are first clamped to 0 .. bound - 1. A sort is about
  /// twice as fast if an element and its position fit in 32 bits together.
  std::optional<Expr> bound;
  std::string name;  ///< If empty, the Funcs have no names.
};

[[nodiscard]] Sorted sort(const Tensor& x, const SortOptions& options = {},
                          const Caller& caller = {});

struct TopKOptions {
  int axis = -1;
  bool largest = true;
  std::string name;
};

/// Returns the first `k` elements of the sorted axis, with far less work than a sort if `k` is
/// small. `k` is made of integers and Dims, and cannot exceed the length of the axis.
[[nodiscard]] Sorted top_k(const Tensor& x, const Operand& k, const TopKOptions& options = {});

}  // namespace tw
