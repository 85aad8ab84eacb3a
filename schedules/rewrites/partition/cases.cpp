#include "schedules/rewrites/partition/cases.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace tw::sched {
namespace {

using ir::Expr;
using ir::Index;
using ir::Symbol;

constexpr std::int64_t kLongestStride = 4096;

/// The difference of the two sides, if `node` compares two indices.
std::optional<Index> compared_indices(const Expr& node) {
  const auto* apply = ir::as<ir::Apply>(node);
  if (apply == nullptr || ir::kind_of(apply->op) != ir::OpKind::comparison) return {};
  const auto* left = ir::as<ir::IndexValue>(apply->args[0]);
  const auto* right = ir::as<ir::IndexValue>(apply->args[1]);
  if (left == nullptr || right == nullptr) return {};
  return right->index - left->index;
}

/// The outcome of a condition on indices, if it is the same everywhere.
std::optional<bool> outcome_of(const Expr& condition) {
  const auto* apply = ir::as<ir::Apply>(condition);
  if (apply == nullptr || condition->type != Type::boolean) return {};
  const ir::Op op = apply->op;
  if (op == ir::Op::bit_not || op == ir::Op::bit_and || op == ir::Op::bit_or) {
    const std::optional<bool> first = outcome_of(apply->args.front());
    if (op == ir::Op::bit_not) return first ? std::optional(!*first) : first;
    const std::optional<bool> second = outcome_of(apply->args.back());
    const bool deciding = op == ir::Op::bit_or;
    if (first == deciding || second == deciding) return deciding;
    return first && second ? first : std::nullopt;
  }
  const std::optional<Index> margin = compared_indices(condition);
  if (!margin) return {};
  const auto is_at_least = [&](int least) { return ir::proves({least - 1, *margin}); };
  const auto is_below = [&](int limit) { return ir::proves({*margin, limit}); };
  if (op == ir::Op::less || op == ir::Op::less_equal) {
    const int least = op == ir::Op::less ? 1 : 0;
    if (is_at_least(least)) return true;
    return is_below(least) ? std::optional(false) : std::nullopt;
  }
  if (is_at_least(1) || is_below(0)) return op == ir::Op::not_equal;
  return *margin == 0 ? std::optional(op == ir::Op::equal) : std::nullopt;
}

/// Gives `index` its affine form along `phase` if its values have one: for phase < 3, the index
/// `4 * phase % 3` is `phase`.
Index tabulated(const Index& index, const Symbol& phase) {
  if (ir::stride_along(index, phase) || ir::is_data_dependent(index)) return index;
  const auto at = [&](std::int64_t n) { return ir::substitute(index, {{phase.name(), n}}); };
  const Index step = at(1) - at(0);
  for (std::int64_t n = 2; n <= phase.range().max; ++n) {
    if (at(n) - at(n - 1) != step) return index;
  }
  return step.constant() ? at(0) + step * phase : index;
}

/// Works from the top down, so that it never enters a branch that is not taken.
class Specializer {
 public:
  Specializer(const ir::Substitution& at, const std::optional<Symbol>& phase)
      : at_(at), phase_(phase) {}

  Expr operator()(const Expr& node) {
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    const auto* apply = ir::as<ir::Apply>(node);
    Expr result = apply != nullptr ? applied(node, *apply) : leaf(ir::substitute(node, at_));
    return done_.emplace(node.get(), std::move(result)).first->second;
  }

 private:
  Expr applied(const Expr& node, const ir::Apply& apply) {
    if (apply.op == ir::Op::select) {
      const std::optional<bool> outcome = outcome_of((*this)(apply.args[0]));
      if (outcome) return (*this)(apply.args[*outcome ? 1 : 2]);
    }
    std::vector<Expr> args;
    args.reserve(apply.args.size());
    for (const Expr& arg : apply.args) args.push_back((*this)(arg));
    for (std::size_t n = 0; apply.op == ir::Op::bit_and && n < 2; ++n) {
      if (outcome_of(args[n]) == true) return args[1 - n];
    }
    const Expr result = ir::make_apply(node->type, apply.op, std::move(args), node->where);
    return apply.is_exact ? ir::make_exact(result) : result;
  }

  [[nodiscard]] Expr leaf(const Expr& node) const {
    if (!phase_ || ir::indices_of(node).empty()) return node;
    if (const auto* value = ir::as<ir::IndexValue>(node)) {
      return ir::make_index_value(tabulated(value->index, *phase_));
    }
    ir::Read read = *ir::as<ir::Read>(node);
    for (Index& index : read.indices) index = tabulated(index, *phase_);
    return ir::make_read(node->type, std::move(read), node->where);
  }

  const ir::Substitution& at_;
  const std::optional<Symbol>& phase_;
  std::unordered_map<const ir::ExprNode*, Expr> done_;
};

/// A stride along `axis` that removes one division from `index`, or 1 if there is none.
std::int64_t stride_for_a_division(const Index& index, const Symbol& axis) {
  for (const ir::Term& term : index.terms()) {
    for (const ir::Atom& atom : term.factors) {
      if (atom.kind != ir::Atom::Kind::div && atom.kind != ir::Atom::Kind::mod) continue;
      const std::optional<Index> slope = ir::stride_along(atom.operands[0], axis);
      const std::int64_t divisor = atom.operands[1].constant().value_or(1);
      const std::int64_t stride = slope ? divisor / std::gcd(divisor, slope->constant().value_or(0))
                                        : stride_for_a_division(atom.operands[0], axis);
      if (stride > 1) return stride;
    }
  }
  return 1;
}

/// The positions at which a comparison in `value` changes its outcome, in ascending order, with
/// both ends of the axis.
std::vector<Index> boundaries_in(const ir::Program& program, const Expr& value,
                                 const Symbol& axis) {
  std::multimap<std::int64_t, Index> found;  // By typical value.
  ir::visit(value, [&](const Expr& node) {
    if (!compared_indices(node)) return;
    for (const auto& [left, right] : ir::implied_by(node, !ir::as(node, ir::Op::not_equal))) {
      const bool is_upper = ir::stride_along(right - left, axis) == Index(-1);
      const Index boundary = is_upper ? right - left + axis : left - right + axis + 1;
      if (!ir::is_data_dependent(boundary) &&
          std::ranges::none_of(ir::symbols_of(boundary), &Symbol::is_axis)) {
        found.emplace(ir::evaluate(boundary, program.typical_sizes), boundary);
      }
    }
  });
  std::vector<Index> boundaries = {0};
  for (const auto& [typical, boundary] : found) {
    if (boundary != boundaries.back() && ir::proves({boundaries.back(), boundary + 1}) &&
        boundary != axis.extent() && ir::proves({boundary, axis.extent() + 1})) {
      boundaries.push_back(boundary);
    }
  }
  boundaries.push_back(axis.extent());
  return boundaries;
}

/// Phases that read the same tensors form one case, as far as their starts are evenly spaced. A
/// phase starts where its producer's index is 0, so that the shard can read it element by element.
std::vector<Case> phases_of(const Expr& value, const Symbol& axis, std::int64_t stride) {
  const Symbol step = Symbol::axis(axis.name(), ir::ceil_div(axis.extent(), stride) + 1);
  std::map<std::vector<std::string>, std::vector<std::int64_t>> starts;  // By the tensors read.
  for (std::int64_t phase = 0; phase < stride; ++phase) {
    const Expr own = specialized(value, {{axis.name(), Index(step) * stride + phase}});
    std::int64_t shift = 0;
    ir::visit(own, [&](const Expr& node) {
      if (ir::as<ir::Read>(node) == nullptr) return;
      for (const Index& index : ir::indices_of(node)) {
        shift = std::max(shift, (index - step).constant().value_or(0));
      }
    });
    starts[ir::tensors_read({.values = {own}})].push_back(phase - stride * shift);
  }
  std::vector<Case> cases;
  for (auto& [tensors, list] : starts) {
    std::ranges::sort(list);
    for (std::size_t first = 0, end = 1; first < list.size(); first = end++) {
      const std::int64_t gap = end < list.size() ? list[end] - list[first] : 1;
      while (end < list.size() && list[end] - list[end - 1] == gap) ++end;
      const Index count = ir::ceil_div(axis.extent() - list[first], stride);
      if (count == 0) continue;
      cases.push_back({list[first], count, stride, static_cast<std::int64_t>(end - first), gap});
    }
  }
  std::ranges::sort(cases, {}, [](const Case& each) { return each.start.offset(); });
  return cases;
}

}  // namespace

bool has_cases(const Expr& value, const std::vector<Symbol>& axes) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) {
    const std::optional<Index> margin = compared_indices(node);
    for (const Symbol& axis : axes) {
      found |= margin && ir::uses(*margin, axis.name());
      for (const Index& index : ir::indices_of(node)) {
        found |= stride_for_a_division(index, axis) > 1;
      }
    }
  });
  return found;
}

std::int64_t stride_of_phases(const Expr& value, const Symbol& axis) {
  std::int64_t stride = 1;
  ir::visit(value, [&](const Expr& node) {
    for (const Index& index : ir::indices_of(node)) {
      for (std::int64_t more = 0; more != 1 && stride <= kLongestStride; stride *= more) {
        const Index strided = ir::substitute(index, {{axis.name(), Index(axis) * stride}});
        more = std::min(stride_for_a_division(strided, axis), kLongestStride + 1);
      }
    }
  });
  return stride <= kLongestStride ? stride : 1;
}

std::vector<Case> cases_along(const ir::Program& program, const Expr& value, const Symbol& axis) {
  const std::vector<Index> boundaries = boundaries_in(program, value, axis);
  const std::int64_t stride = boundaries.size() > 2 ? 1 : stride_of_phases(value, axis);
  if (stride > 1) return phases_of(value, axis, stride);
  std::vector<Case> ranges;
  for (std::size_t n = 1; n < boundaries.size(); ++n) {
    ranges.push_back({boundaries[n - 1], boundaries[n] - boundaries[n - 1]});
  }
  return ranges;
}

Expr specialized(const Expr& value, const ir::Substitution& at,
                 const std::optional<Symbol>& phase) {
  return Specializer(at, phase)(value);
}

}  // namespace tw::sched
