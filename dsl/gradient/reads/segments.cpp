#include "dsl/gradient/reads/segments.h"

#include <algorithm>

#include "dsl/ir/number.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/guards.h"

namespace tw::ir::adjoint {
namespace {

/// The positions start + k, for the k at which `condition` holds. They lie within k's extent.
struct Segment {
  Expr condition;
  Symbol k;
  Index start;
  Index end;
};

std::optional<Segment> segment_in(const Expr& condition) {
  const Conditions bounds = implied_by(condition, true);
  if (as(condition, Op::less) == nullptr || bounds.size() != 1) return {};
  const auto& [offset, length] = bounds.front();
  const std::optional<Symbol> k = offset.symbol();
  if (!k || !k->is_axis() || uses(length, k->name())) return {};
  Index start = 0;
  for (const Term& term : length.terms()) {
    if (term.coefficient < 0) start = start - index_of(term);
  }
  const bool fits = proves({-1, start}) && proves({start + length, k->extent() + 1});
  if (!is_data_dependent(start) || !fits) return {};
  return Segment{condition, *k, start, start + length};
}

void change_all(Contribution& from, const std::function<Expr(const Expr&)>& change) {
  for (Index& index : from.indices) index = Index::opaque(change(make_index_value(index)));
  for (Expr& condition : from.gradient.conditions) condition = change(condition);
  from.gradient.value = change(from.gradient.value);
}

/// For each position, the running minimum or maximum of the numbers `s` of the segments, each of
/// which is placed at `place`. `rows` are the other axes on which the segments depend.
Definition running_extreme(Builder& builder, const std::string& name, const Segment& segment,
                           const Symbol& s, const std::vector<Symbol>& rows, const Index& place,
                           Combiner::Kind kind, const SourceLocation& where) {
  const Type type = s.range().max < highest_integer(Type::i32) ? Type::i32 : Type::i64;
  const Combiner combiner = make_combiner(kind, type);
  Definition marks{.name = builder.fresh_name(name + "_marks"),
                   .axes = rows,
                   .values = combiner.identity,
                   .where = where};
  marks.scatter = {.axes = rows,
                   .positions = as_indices(rows),
                   .value = make_cast(type, make_index_value(s)),
                   .condition = compare(Op::less, segment.start, segment.end),
                   .combiner = combiner};
  marks.axes.push_back(segment.k);
  marks.scatter->axes.push_back(s);
  marks.scatter->positions.push_back(place);
  builder.add(marks);
  return builder.add({.name = builder.fresh_name(name),
                      .axes = marks.axes,
                      .values = {read_of(marks, as_indices(marks.axes))},
                      .reduction = Reduction{{}, combiner, Cumulative{rows.size()}},
                      .where = where});
}

/// Makes the axis `s` of the segments run only over those that may hold the position k.
void restrict_segments(Builder& builder, Contribution& from, const Segment& segment,
                       const Symbol& s, const std::vector<Symbol>& rows, const std::string& stem) {
  const Index& length = segment.k.extent();
  const auto found = [&](const char* role, const Index& place, Combiner::Kind kind, Index at) {
    std::vector<Index> indices = as_indices(rows);
    indices.push_back(std::move(at));
    const Definition running =
        running_extreme(builder, stem + role, segment, s, rows, place, kind, from.where);
    return Index::opaque(read_of(running, indices));
  };
  const auto inside = [&](const Index& index) { return min(max(index, 0), s.extent()); };
  const Index first =
      inside(found("_first", length - segment.end, Combiner::Kind::min, length - 1 - segment.k));
  const Index end =
      inside(min(found("_last", segment.start, Combiner::Kind::max, segment.k), s.extent()) + 1);
  change_all(from, [&](const Expr& value) { return substitute(value, {{s.name(), first + s}}); });
  from.gradient.conditions.insert(from.gradient.conditions.begin(),
                                  compare(Op::less, s, end - first));
}

}  // namespace

std::optional<Contribution> by_position(Builder& builder, const Contribution& from,
                                        const std::string& stem) {
  for (std::size_t n = 0; n < from.gradient.conditions.size(); ++n) {
    const std::optional<Segment> segment = segment_in(from.gradient.conditions[n]);
    if (!segment) continue;
    const Symbol& k = segment->k;
    Contribution moved = from;
    std::vector<Expr>& conditions = moved.gradient.conditions;
    conditions.erase(conditions.begin() + static_cast<std::ptrdiff_t>(n));
    change_all(moved, [&](const Expr& value) {
      return substitute(assuming(value, segment->condition), {{k.name(), k - segment->start}});
    });
    std::vector<Symbol> owners;
    std::vector<Symbol> rows;
    for (const Symbol& axis : from.domain) {
      if (!uses(segment->start, axis.name()) && !uses(segment->end, axis.name())) continue;
      const auto moves = [&](const Index& index) { return uses(index, axis.name()); };
      (std::ranges::any_of(moved.indices, moves) ? rows : owners).push_back(axis);
    }
    const auto is_at_position = [&](const Index& index) { return uses(index, k.name()); };
    if (std::ranges::none_of(moved.indices, is_at_position)) continue;
    conditions.insert(conditions.begin(), {compare(Op::less_equal, segment->start, k),
                                           compare(Op::less, k, segment->end)});
    if (!owners.empty()) {
      const auto longest = std::ranges::max_element(
          owners, {}, [&](const Symbol& axis) { return builder.typical(axis.extent()); });
      const Symbol s = std::move(*longest);
      owners.erase(longest);
      rows.insert(rows.end(), owners.begin(), owners.end());
      restrict_segments(builder, moved, *segment, s, rows, stem);
    }
    // A position that no segment holds may have any index.
    change_all(moved, with_padded_gathers);
    moved.is_padded = true;
    return moved;
  }
  return {};
}

}  // namespace tw::ir::adjoint
