#include "dsl/gradient/reads/gathers.h"

#include <algorithm>

#include "dsl/gradient/reads/system.h"
#include "dsl/gradient/sums.h"

namespace tw::ir::adjoint {
namespace {

/// Beyond this many phases, the phase becomes an axis of one sum.
constexpr std::int64_t kMostPhases = 16;

Problem problem_of(const Contribution& from, std::vector<Symbol> known,
                   std::vector<Equation> equations) {
  Problem problem{from.domain, std::move(known), std::move(equations)};
  for (const Expr& condition : from.gradient.conditions)
    std::ranges::copy(implied_by(condition, true), std::back_inserter(problem.hints));
  return problem;
}

/// The coordinates in which a sum is computed along one dimension of the destination. They are the
/// destination's own axis, unless others make the sum a plain matmul or convolution:
///   - A view, such as x(768 + 64 * h + d), keeps the reader's axes h and d.
///   - A strided window has a Side for each phase, whose axis counts the positions in that phase.
struct Side {
  std::vector<Symbol> axes;
  std::vector<Equation> equations;  ///< They relate the reader's axes to `axes`.
  std::vector<Index> at;            ///< Each of `axes`, in terms of the destination's axis.
  std::vector<Expr> conditions;     ///< Where on the destination's axis this Side applies.
  std::string suffix;
};

/// Defines the sums of one contribution, and returns what they add to the destination.
class Gatherer {
 public:
  Gatherer(Builder& builder, Contribution from, const Destination& to)
      : builder_(builder), from_(std::move(from)), to_(to), bound_(to.axes) {}

  Expr run() {
    std::vector<Equation> divided;
    for (const Index& index : from_.indices) divided.push_back({index, 0});
    const Solution split = split_divided_axes(builder_, {from_.domain, {}, divided});
    from_.domain = split.free;
    from_.gradient = gradient_at(from_.gradient, split);
    for (Index& index : from_.indices) index = substitute(index, split.at);
    for (std::size_t d = 0; d < to_.axes.size(); ++d) sides_.push_back(sides_along(d));
    return among({});
  }

 private:
  [[nodiscard]] std::vector<Side> sides_along(std::size_t d) {
    const Index& index = from_.indices[d];
    const Symbol& own = to_.axes[d];
    const Side plain{{own}, {{index, own}}, {own}};
    std::vector<Symbol> axes = from_.domain;
    std::erase_if(axes, [&](const Symbol& axis) { return !uses(index, axis.name()); });
    const auto is_entangled = [&](const Symbol& axis) {
      const auto has_it = [&](const Index& it) { return uses(it, axis.name()); };
      const std::optional<Index> stride = stride_along(index, axis);
      return std::ranges::count_if(from_.indices, has_it) > 1 || !stride || !is_size(*stride);
    };
    if (axes.empty() || std::ranges::any_of(axes, is_entangled) ||
        (index.symbol() && axes.front().extent() == own.extent())) {
      return {plain};
    }
    std::ranges::stable_sort(axes, std::greater{}, [&](const Symbol& axis) {
      return std::abs(builder_.typical(*stride_along(index, axis)));
    });
    const std::vector<Solution> points = solve(builder_, {axes, {own}, plain.equations});
    if (points.size() == 1 && points.front().free.empty()) return {view(axes, own, points.front())};
    return from_.is_product && axes.size() == 2 ? phases(plain, axes) : std::vector{plain};
  }

  Symbol new_axis(const std::string& stem, const Index& extent, const Symbol& replaced) {
    std::erase(bound_, replaced);
    return bound_.emplace_back(Symbol::axis(builder_.axis_name(stem, bound_), extent));
  }

  Side view(const std::vector<Symbol>& axes, const Symbol& own, const Solution& inverse) {
    Side side{.conditions = inverse.conditions};
    std::erase(bound_, own);
    for (const Symbol& axis : axes) {
      bound_.push_back(Symbol::axis(builder_.axis_name(axis.name(), bound_), axis.extent()));
      side.axes.push_back(bound_.back());
      side.equations.push_back({axis, bound_.back()});
      side.at.push_back(inverse.at.at(axis.name()));
    }
    return side;
  }

  std::vector<Side> phases(const Side& plain, const std::vector<Symbol>& axes) {
    const auto& [index, position] = plain.equations.front();
    const Symbol& own = plain.axes.front();
    // Of 2 * p + r, each phase sums half of r. Of the dilated p + 2 * r, it would sum half of p.
    const auto step_of = [&](std::size_t n) {
      return std::abs(stride_along(plain.equations.front().left, axes[n])->constant().value_or(1));
    };
    const bool is_first = builder_.typical(axes[1].extent()) * step_of(1) <
                          builder_.typical(axes[0].extent()) * step_of(0);
    const std::int64_t stride = step_of(is_first ? 0 : 1);
    if (stride == 1 || is_data_dependent(index)) return {plain};
    if (phase_count_ * stride > kMostPhases) {
      const Index start = min(index.offset(), 0);
      const Symbol block = new_axis(own.name(), ceil_div(own.extent() - start, stride), own);
      const Symbol phase = Symbol::axis(builder_.axis_name(own.name() + "_phase", bound_), stride);
      bound_.push_back(phase);
      return {{{block, phase},
               {{index, start + Index(block) * stride + phase}},
               {(position - start) / stride, (position - start) % stride}}};
    }
    phase_count_ *= stride;
    const Symbol block = new_axis(own.name(), ceil_div(own.extent(), stride), own);
    std::vector<Side> sides;
    for (std::int64_t phase = 0; phase < stride; ++phase) {
      sides.push_back({{block},
                       {{index, Index(block) * stride + phase}},
                       {position / stride},
                       {compare(Op::equal, position % stride, phase)},
                       "_" + std::to_string(phase)});
    }
    return sides;
  }

  /// Selects among the Sides of one dimension at a time, so that each can be partitioned on its
  /// own.
  Expr among(std::vector<const Side*> chosen) {
    if (chosen.size() == sides_.size()) return sum_on(chosen);
    const std::vector<Side>& sides = sides_[chosen.size()];
    std::vector<Expr> values;
    chosen.push_back(nullptr);
    for (const Side& side : sides) {
      chosen.back() = &side;
      values.push_back(among(chosen));
    }
    if (sides.size() == 1) return selected({values.front(), sides.front().conditions});
    Expr value = values.back();
    for (std::size_t n = sides.size() - 1; n-- > 0;)
      value = choose(all_of(sides[n].conditions), values[n], value);
    return value;
  }

  Expr sum_on(const std::vector<const Side*>& sides) {
    Sum sum{.stem = to_.stem, .is_product = from_.is_product, .where = from_.where};
    std::vector<Equation> equations;
    Substitution at;
    std::vector<int> starts;
    for (const Side* side : sides) {
      starts.push_back(static_cast<int>(sum.axes.size()));
      sum.stem += side->suffix;
      std::ranges::copy(side->axes, std::back_inserter(sum.axes));
      std::ranges::copy(side->equations, std::back_inserter(equations));
      for (std::size_t n = 0; n < side->axes.size(); ++n) at[side->axes[n].name()] = side->at[n];
    }
    for (const int d : to_.storage_order) {
      for (int n = 0; n < std::ssize(sides[d]->axes); ++n)
        sum.storage_order.push_back(starts[d] + n);
    }
    std::vector<Expr> terms;
    for (const Solution& solution : solve(builder_, problem_of(from_, sum.axes, equations))) {
      sum.over = solution.free;
      sum.term = gradient_at(from_.gradient, solution);
      terms.push_back(summed(builder_, sum));
    }
    const Expr value = substitute(sum_of(terms, from_.gradient.value->type), at);
    const auto is_partial = [](const Side* side) { return !side->conditions.empty(); };
    return std::ranges::any_of(sides, is_partial) ? with_padded_gathers(value) : value;
  }

  Builder& builder_;
  Contribution from_;
  const Destination& to_;
  std::vector<Symbol> bound_;             ///< The axes of the sums.
  std::vector<std::vector<Side>> sides_;  ///< For each dimension.
  std::int64_t phase_count_ = 1;
};

}  // namespace

std::vector<Solution> readers_of(const Builder& builder, const Contribution& from,
                                 const Destination& to) {
  std::vector<Equation> equations;
  for (std::size_t d = 0; d < to.axes.size(); ++d)
    equations.push_back({from.indices[d], to.axes[d]});
  return solve(builder, problem_of(from, to.axes, equations));
}

Masked gradient_at(const Masked& gradient, const Solution& solution) {
  // Where the solution's conditions fail, the point is outside the reader's domain.
  const auto moved = [&](const Expr& value) {
    return solution.conditions.empty() ? value : with_padded_gathers(value);
  };
  Masked result{moved(substitute(gradient.value, solution.at))};
  for (const Expr& condition : solution.conditions)
    result.conditions.push_back(solution.conditions.size() > 1 ? moved(condition) : condition);
  for (const Expr& condition : gradient.conditions)
    result.conditions.push_back(moved(substitute(condition, solution.at)));
  return simplified(result);
}

Expr gathered(Builder& builder, const Contribution& from, const Destination& to,
              const std::vector<Solution>& readers) {
  if (std::ranges::any_of(readers, [](const Solution& it) { return !it.free.empty(); }))
    return Gatherer(builder, from, to).run();
  std::vector<Expr> terms;
  for (const Solution& solution : readers)
    terms.push_back(selected(gradient_at(from.gradient, solution)));
  return sum_of(terms, from.gradient.value->type);
}

}  // namespace tw::ir::adjoint
