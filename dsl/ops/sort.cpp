#include "dsl/ops/sort.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "dsl/front/value.h"
#include "dsl/ops/sort_lists.h"

namespace tw {
namespace {

/// A position must fit in an i32, and differ from that of the padding.
constexpr std::int64_t kLongestSorted = std::numeric_limits<std::int32_t>::max();

std::size_t sorted_dimension(const Tensor& x, int axis, const Caller& caller) {
  const int rank = static_cast<int>(x.shape(caller).size());
  if (axis < -rank || axis >= rank) {
    throw AlgorithmError(fmt::format("{} has rank {}, so it has no axis {} to sort along.",
                                     front::describe(*x.declaration()), rank, axis),
                         caller);
  }
  if (x.declaration()->types.size() > 1) {
    throw AlgorithmError(fmt::format("{} is a tuple. Sort a Func that holds one of its components.",
                                     front::describe(*x.declaration())),
                         caller);
  }
  return (axis + rank) % rank;
}

std::optional<std::int64_t> greatest_bound(const Tensor& x, const SortOptions& options,
                                           const Caller& caller) {
  if (!options.bound) return {};
  if (ir::is_float(x.type()) || x.type() == boolean) {
    throw AlgorithmError(fmt::format("a sort's bound is for integers, but {} is {}.",
                                     front::describe(*x.declaration()), ir::name_of(x.type())),
                         caller);
  }
  const std::int64_t most = ir::range_of(front::to_size(*options.bound, "the bound", caller)).max;
  if (most == 0) throw AlgorithmError("a sort's bound must be at least 1.", caller);
  return most;
}

/// Returns the first `count` elements in order, or all of them.
Sorted in_order(const Tensor& x, const std::optional<Expr>& count, const SortOptions& options,
                const Caller& caller) {
  const std::size_t along = sorted_dimension(x, options.axis, caller);
  const Expr length = x.shape()[along];
  const ir::Index size = *front::plain_index(length);
  const ir::Index wanted = count ? front::to_size(*count, "k", caller) : size;
  if (ir::proves({size, wanted})) {
    throw AlgorithmError(fmt::format("k is {}, but the axis has only {} elements.",
                                     ir::to_string(wanted), ir::to_string(size)),
                         caller);
  }
  std::vector<Axis> rows;
  for (const Expr& extent : x.shape())
    rows.emplace_back(fmt::format("sort_i{}", rows.size()), extent);
  rows.erase(rows.begin() + static_cast<std::ptrdiff_t>(along));
  const auto at = [&](const Expr& position) {
    ops::Indices indices = ops::indices_of(rows);
    indices.insert(indices.begin() + static_cast<std::ptrdiff_t>(along), position);
    return indices;
  };

  const std::int64_t longest = std::min(ops::greatest_size(length), kLongestSorted);
  const ops::ItemFormat format(x.type(), longest, greatest_bound(x, options, caller),
                               options.descending);
  // A position from data is never out of range, and a boundary condition spares it the check.
  const Tensor unchecked = ir::proves({0, size}) ? pad_edge(x) : pad(x);
  const auto item = [&](const Expr& position) {
    const bool is_from_data = ir::is_data_dependent(*front::plain_index(position));
    Expr element = (is_from_data ? unchecked : x)(at(position));
    if (options.bound) element = clamp(cast(i64, element), 0, *options.bound - 1);
    return ops::either(position < length, format.item(element, position), format.padding());
  };
  ops::SortContext context(rows, format.padding(), options.name);
  const std::int64_t most = ir::range_of(wanted).max;
  const ops::ItemList list = most < longest
                                 ? ops::first_items(context, format, {length, item}, most)
                                 : ops::sorted_list(context, {length, item});

  const auto named = [&](const char* role) {
    return Func(options.name.empty() ? "" : options.name + role, {}, caller);
  };
  const Sorted sorted{named("_values"), named("_indices")};
  const Axis j("sort_j", count.value_or(length));
  const Expr position = format.position_of(list.at(j));
  // A float is gathered, which keeps the sign of a zero and the payload of a NaN.
  sorted.values(at(j), caller) =
      ir::is_float(x.type()) ? Expr(unchecked(at(position))) : format.element_of(list.at(j));
  sorted.indices(at(j), caller) = cast(i64, position);
  for (const Func& result : {sorted.values, sorted.indices}) {
    result.declaration()->requirements = {
        {{wanted, size + 1}, "k cannot exceed the length of the axis", caller},
        {{size, kLongestSorted + 1}, "a sorted axis must be shorter than 2^31", caller}};
  }
  return sorted;
}

}  // namespace

Sorted sort(const Tensor& x, const SortOptions& options, const Caller& caller) {
  return in_order(x, {}, options, caller);
}

Sorted top_k(const Tensor& x, const Operand& k, const TopKOptions& options) {
  return in_order(x, k, {.axis = options.axis, .descending = options.largest, .name = options.name},
                  k.where);
}

}  // namespace tw
