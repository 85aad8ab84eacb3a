#include "dsl/gradient/reads/transpose.h"

#include <algorithm>

#include "dsl/gradient/reads/gathers.h"
#include "dsl/gradient/reads/segments.h"
#include "dsl/gradient/reads/system.h"
#include "dsl/gradient/sums.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/guards.h"

namespace tw::ir::adjoint {
namespace {

/// An element compares up to this many indices from data with its own position, rather than be
/// scattered to. That covers the k of a small top-k.
constexpr double kMostSearched = 8;

/// Gives the domain names that no axis of the destination has, except where both are one axis.
Contribution with_own_names(const Builder& builder, Contribution from, const Destination& to) {
  Solution renamed;
  std::vector<Symbol> bound = to.axes;
  for (Symbol& axis : from.domain) {
    const auto own = std::ranges::find(to.axes, axis.name(), &Symbol::name);
    if (own != to.axes.end() && own->extent() == axis.extent() &&
        from.indices[own - to.axes.begin()] == axis) {
      continue;
    }
    bound.push_back(Symbol::axis(builder.axis_name(axis.name(), bound), axis.extent()));
    renamed.at[axis.name()] = bound.back();
    axis = bound.back();
  }
  for (Index& index : from.indices) index = substitute(index, renamed.at);
  from.gradient = gradient_at(from.gradient, renamed);
  return from;
}

/// Sums over the axes that no position uses, and scatters those sums.
Scatter scatter_of(Builder& builder, const Contribution& from, const Destination& to) {
  Sum sum{.stem = to.stem,
          .term = {from.gradient.value},
          .is_product = from.is_product,
          .where = from.where};
  for (const Symbol& axis : from.domain) {
    const auto moves = [&](const Index& index) { return uses(index, axis.name()); };
    if (axis.extent() != 1)
      (std::ranges::any_of(from.indices, moves) ? sum.axes : sum.over).push_back(axis);
  }
  Masked stored{from.gradient.value};
  for (const Expr& condition : from.gradient.conditions)
    (uses_any(condition, sum.over) ? sum.term : stored).conditions.push_back(condition);
  std::vector<Index> positions = from.indices;
  for (std::size_t d = 0; d < positions.size(); ++d) {
    const auto is_needless = [&](const Apply* guard) {
      const auto is_it = [&](const Expr& condition) { return same(condition, guard->args[0]); };
      return guard != nullptr && std::ranges::any_of(stored.conditions, is_it);
    };
    while (is_needless(as_guard(positions[d])))
      positions[d] = Index::opaque(as_guard(positions[d])->args[1]);
    if (is_data_dependent(positions[d]) && !from.is_padded) continue;
    for (const Less& bound : unproved_bounds({positions[d]}, {to.axes[d].extent()}))
      stored.conditions.push_back(compare(Op::less, bound.left, bound.right));
  }
  sum.storage_order = row_major(sum.axes.size());
  return {.axes = sum.axes,
          .positions = positions,
          .value = summed(builder, sum),
          .condition = all_of(stored.conditions),
          .combiner = make_combiner(Combiner::Kind::sum, from.gradient.value->type)};
}

/// Returns a sum of several axes that is an operand of a minimum or a maximum in `index`, without
/// its constant: 2 * p + r for min(max(2 * p + r - 1, 0), 55).
std::optional<Index> window_in(const Index& index) {
  for (const Term& term : index.terms()) {
    for (const Atom& atom : term.factors) {
      for (const Index& operand : atom.operands) {
        if (std::optional<Index> inner = window_in(operand)) return inner;
        std::vector<Term> moving = operand.terms();
        std::erase_if(moving, [](const Term& it) { return is_size(index_of(it)); });
        const bool is_extreme = atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max;
        if (is_extreme && moving.size() > 1) return Index::sum(moving);
      }
    }
  }
  return {};
}

/// For windows over a tensor with an edge or a mirror as its boundary, sums into the padded tensor
/// along dimension `d`, and then folds the padding back. That is one convolution rather than one
/// for each case of the boundary. Returns null if dimension `d` is not read so.
Expr through_padding(Builder& builder, const Contribution& from, const Destination& to,
                     std::size_t d) {
  std::optional<Index> window = window_in(from.indices[d]);
  if (!window || is_data_dependent(from.indices[d])) return nullptr;
  if (window->terms().front().coefficient < 0) window = -*window;
  const auto tap = std::ranges::find_if(
      from.domain, [&](const Symbol& axis) { return stride_along(*window, axis) == 1; });
  if (tap == from.domain.end()) return nullptr;
  const Interval span = *interval_of(*window, [](const Symbol& it) { return it.is_axis(); });
  const Index length = max(span.max - span.min + 1, 0);
  const Symbol marker = Symbol::axis("padded#", length);
  const Index folded =
      substitute(from.indices[d], {{tap->name(), span.min + marker - (*window - *tap)}});
  if (!is_size(substitute(folded, {{marker.name(), 0}}))) return nullptr;

  Destination padded{to.axes, to.storage_order, to.stem + "_padded"};
  padded.axes[d] = Symbol::axis(to.axes[d].name(), length);
  Contribution inner = from;
  inner.indices[d] = *window - span.min;
  inner.may_scatter = false;
  Contribution outer{.domain = padded.axes,
                     .indices = as_indices(padded.axes),
                     .gradient = {transposed(builder, inner, padded).gathered},
                     .where = from.where};
  outer.indices[d] = substitute(folded, {{marker.name(), padded.axes[d]}});
  return gathered(builder, outer, to, readers_of(builder, outer, to));
}

bool is_a_long_search(const std::vector<Solution>& readers) {
  return std::ranges::any_of(readers,
                             [](const Solution& it) { return it.searched > kMostSearched; });
}

}  // namespace

Transposed transposed(Builder& builder, const Contribution& contribution,
                      const Destination& destination) {
  Contribution from = contribution;
  std::vector<Solution> readers = readers_of(builder, from, destination);
  while (is_a_long_search(readers)) {
    std::optional<Contribution> moved = by_position(builder, from, destination.stem);
    if (!moved) break;
    from = std::move(*moved);
    readers = readers_of(builder, from, destination);
  }
  if (from.may_scatter && is_a_long_search(readers)) {
    return {.scatter =
                scatter_of(builder, with_own_names(builder, from, destination), destination)};
  }
  for (std::size_t d = 0; readers.size() > 1 && d < from.indices.size(); ++d) {
    if (Expr value = through_padding(builder, from, destination, d)) return {std::move(value)};
  }
  return {gathered(builder, from, destination, readers)};
}

}  // namespace tw::ir::adjoint
