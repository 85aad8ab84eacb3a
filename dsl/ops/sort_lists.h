// Sorts lists of any length, or finds their first few items, with the networks for short runs.
#pragma once

#include "dsl/ops/sort_networks.h"

namespace tw::ops {

/// The greatest value that `size` can have.
[[nodiscard]] std::int64_t greatest_size(const Expr& size);

/// Sorts `list` in n log n steps: first each run, and then by passes that merge pairs of sorted
/// stretches. A pass cuts each merge into pieces of one run's length (merge path), so that all
/// pieces can be merged at once.
[[nodiscard]] ItemList sorted_list(SortContext& context, const ItemList& list);

/// Returns a list that starts with the first `k` items of the sorted `list`. The item at position p
/// of `list` must have the position p in `format`.
[[nodiscard]] ItemList first_items(SortContext& context, const ItemFormat& format,
                                   const ItemList& list, std::int64_t k);

}  // namespace tw::ops
