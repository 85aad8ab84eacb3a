#include "schedules/analysis/segments.h"

#include <algorithm>
#include <unordered_set>

#include "dsl/transforms/guards.h"
#include "schedules/analysis/margins.h"
#include "schedules/analysis/masks.h"

namespace tw::sched {
namespace {

void for_each_read(const std::vector<ir::Expr>& values,
                   const std::function<void(const ir::Expr&, const ir::Read&)>& see) {
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      if (const auto* read = ir::as<ir::Read>(node)) see(node, *read);
    });
  }
}

/// The condition of the selects that choose between each term and its identity, or null.
ir::Expr shared_condition(const std::vector<ir::Expr>& terms,
                          const std::vector<ir::Expr>& identities) {
  const ir::Apply* first = ir::as(terms.front(), ir::Op::select);
  for (std::size_t n = 0; n < terms.size(); ++n) {
    const ir::Apply* select = ir::as(terms[n], ir::Op::select);
    if (select == nullptr || !ir::same(select->args[0], first->args[0]) ||
        !ir::same(select->args[2], identities[n])) {
      return nullptr;
    }
  }
  return first->args[0];
}

bool can_predicate(const std::vector<ir::Expr>& terms, const ir::Expr& condition,
                   const std::function<bool(const ir::Read&)>& is_checked) {
  std::unordered_set<ir::Expr, ir::ExprHash, ir::ExprSame> in_condition;
  ir::visit(condition, [&](const ir::Expr& node) { in_condition.insert(node); });
  const auto is_safe = [&](const ir::Index& index) {
    const ir::Apply* guard = ir::as_guard(index);
    return guard != nullptr ? ir::same(guard->args[0], condition) : !ir::is_data_dependent(index);
  };
  bool gathers = false;
  bool are_safe = true;
  for_each_read(terms, [&](const ir::Expr& node, const ir::Read& read) {
    if (in_condition.contains(node) || std::ranges::none_of(read.indices, ir::is_data_dependent))
      return;
    gathers = true;
    are_safe = are_safe && (std::ranges::all_of(read.indices, is_safe) || !is_checked(read));
  });
  return gathers && are_safe;
}

/// The margins of the conditions from data that bound the loops of `func`.
std::vector<ir::Index> margins_from_data(const ir::Definition& func,
                                         const std::vector<ir::Expr>& terms) {
  bool reads_integers = false;
  for (const ir::Expr& term : ir::reduces_axes(func) ? terms : std::vector<ir::Expr>{}) {
    ir::visit(term, [&](const ir::Expr& node) {
      const bool is_data =
          ir::as<ir::Read>(node) != nullptr || ir::as<ir::Variable>(node) != nullptr;
      reads_integers = reads_integers || (is_data && !ir::is_float(node->type));
    });
  }
  std::vector<ir::Index> margins;
  if (!reads_integers) return margins;
  for (const ir::Less& live : sched::live_terms(terms, func.reduction->combiner.identity)) {
    const ir::Index margin = live.right - live.left - 1;
    const auto is_linear = [&](const ir::Symbol& axis) {
      return ir::stride_along(margin, axis).has_value();
    };
    if (ir::is_data_dependent(margin) && std::ranges::all_of(func.reduction->axes, is_linear))
      margins.push_back(margin);
  }
  return margins;
}

/// `index` with 0 in the place of its data.
ir::Index without_data(const ir::Index& index) {
  return ir::map_opaque(index,
                        [](const ir::Expr& data) { return ir::make_integer(data->type, 0); });
}

std::optional<std::int64_t> segment_length(const ir::Program& program, const ir::Definition& func,
                                           const std::vector<ir::Expr>& terms,
                                           const std::vector<ir::Index>& margins,
                                           const ir::Symbol& axis) {
  const auto margin_with = [&](std::int64_t slope) {
    return std::ranges::find_if(margins, [&](const ir::Index& margin) {
      return ir::stride_along(margin, axis) == ir::Index(slope);
    });
  };
  const auto lower = margin_with(1);
  const auto upper = margin_with(-1);
  if (upper == margins.end()) return {};
  const auto typical = [&](const ir::Index& size) {
    return std::max<std::int64_t>(ir::evaluate(size, program.typical_sizes), 1);
  };
  const std::int64_t extent = typical(axis.extent());
  std::optional<std::int64_t> shared;  // The positions that the segments divide among themselves.
  if (lower != margins.end()) {
    if (const auto width = (*lower + *upper + 1).constant())
      return std::clamp<std::int64_t>(*width, 1, extent);
    shared = extent;
  }
  std::vector<ir::Symbol> segments = func.axes;
  std::erase_if(segments, [&](const ir::Symbol& own) { return !data_uses(*upper, own); });
  for_each_read(terms, [&](const ir::Expr& /*node*/, const ir::Read& read) {
    const auto moves = [&](const ir::Index& index) { return ir::uses(index, axis.name()); };
    if (std::ranges::none_of(read.indices, moves)) return;
    for (std::size_t d = 0; d < read.indices.size(); ++d) {
      const ir::Index plain = without_data(read.indices[d]);
      const auto is_used = [&](const ir::Symbol& own) { return ir::uses(plain, own.name()); };
      if (!moves(plain)) {
        std::erase_if(segments, is_used);  // Each has a row of its own, as in x(b, k).
      } else if (plain != read.indices[d] || std::ranges::any_of(segments, is_used)) {
        shared = typical(ir::shape_of(program, read.tensor)[d]);
      }
    }
  });
  if (!shared) return {};
  for (const ir::Symbol& own : segments) shared = (*shared - 1) / typical(own.extent()) + 1;
  return std::min(*shared, extent);
}

}  // namespace

ChosenTerms chosen_terms(std::vector<ir::Expr> terms, const std::vector<ir::Expr>& identities,
                         const std::function<bool(const ir::Read&)>& is_checked, std::size_t most) {
  std::vector<ir::Conditions> conditions;
  while (const ir::Expr condition = shared_condition(terms, identities)) {
    if (conditions.size() == most || !can_predicate(terms, condition, is_checked)) break;
    conditions.push_back(as_conditions(condition));
    for (ir::Expr& term : terms) term = ir::assuming(term, condition);
  }
  return {std::move(conditions), std::move(terms)};
}

ir::Conditions as_conditions(const ir::Expr& test) {
  if (const ir::Apply* both = ir::as(test, ir::Op::bit_and)) {
    ir::Conditions conditions = as_conditions(both->args[0]);
    std::ranges::copy(as_conditions(both->args[1]), std::back_inserter(conditions));
    return conditions;
  }
  const ir::Expr comparison = as_index_comparison(test);
  const auto* call = ir::as<ir::Apply>(comparison);
  const bool is_exact = call != nullptr && ir::kind_of(call->op) == ir::OpKind::comparison;
  ir::Conditions implied = is_exact ? ir::implied_by(comparison, true) : ir::Conditions{};
  if (!implied.empty()) return implied;
  return {{0, ir::Index::opaque(ir::make_cast(Type::i32, test))}};
}

std::map<std::string, std::int64_t> segment_lengths(const ir::Program& program,
                                                    const ir::Definition& func,
                                                    const std::vector<ir::Expr>& terms) {
  std::map<std::string, std::int64_t> lengths;
  const std::vector<ir::Index> margins = margins_from_data(func, terms);
  if (margins.empty()) return lengths;
  std::vector<ir::Expr> bare = terms;
  for (ir::Expr& term : bare) term = ir::without_guards(term);
  for (const ir::Symbol& axis : func.reduction->axes) {
    if (const auto length = segment_length(program, func, bare, margins, axis))
      lengths[axis.name()] = *length;
  }
  return lengths;
}

std::set<std::string> tensors_in_bounds(const ir::Definition& func,
                                        const std::vector<ir::Expr>& terms) {
  std::set<std::string> tensors;
  for (const ir::Index& margin : margins_from_data(func, terms)) {
    for_each_read(
        {ir::make_index_value(margin)},
        [&](const ir::Expr& /*node*/, const ir::Read& read) { tensors.insert(read.tensor); });
  }
  return tensors;
}

}  // namespace tw::sched
