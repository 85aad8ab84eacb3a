#include "schedules/rewrites/rolling/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <span>

#include "dsl/ir/number.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/exactness.h"
#include "dsl/transforms/reads.h"
#include "schedules/rewrites/rolling/algebra.h"
#include "schedules/rewrites/rolling/moments.h"
#include "schedules/rewrites/rolling/readers.h"
#include "schedules/rewrites/rolling/totals.h"

namespace tw::sched::rolling {
namespace {

using ir::Expr;
using ir::Op;
using Kind = ir::Combiner::Kind;
using Exprs = std::vector<Expr>;

/// A term factored as inside * outside. `inside` varies along the loop, and `outside` is
/// loop-invariant, so it can be applied after the sum. A null factor stands for 1.
struct Factors {
  Expr inside;
  Expr outside;
  Exprs guards;  ///< Loop-invariant conditions. Where any of them fails, every term is 0.
  int follows = -1;
  double rate = 1;
};

/// A value written as moving - base, such as s - peak. `moving` depends on no member's result, and
/// `base` is loop-invariant. A null part stands for 0.
struct Difference {
  Expr moving;
  Expr base;
};

/// Builds `a op b`, where a null operand stands for the neutral element of `op`.
Expr joined(Op op, const Expr& a, const Expr& b) {
  if (a && b) return applied(op, {a, ir::make_cast(a->type, b)});
  return a ? a : b;
}

bool is_sum(const ir::Combiner& combiner) {
  if (combiner.kind != Kind::custom) return combiner.kind == Kind::sum;
  for (std::size_t n = 0; n < combiner.merged.size(); ++n) {
    const Type type = combiner.merged[n]->type;
    const Expr sum = applied(Op::add, {ir::make_variable(type, fmt::format("a{}", n)),
                                       ir::make_variable(type, fmt::format("b{}", n))});
    if (!ir::same(combiner.merged[n], sum)) return false;
  }
  return true;
}

/// Canonicalises one factor of a matmul. It keeps the outermost `narrow`, which tensor cores need,
/// and drops those inside it.
Expr plain_factor(const Expr& side) {
  const ir::Apply* narrow =
      is_widening(side) ? ir::as(ir::as<ir::Apply>(side)->args[0], Op::narrow) : nullptr;
  if (narrow == nullptr) return side;
  const Type type = ir::as<ir::Apply>(side)->args[0]->type;
  Expr wide = plain(narrow->args[0]);
  if (is_widening(wide) && ir::as<ir::Apply>(wide)->args[0]->type == type) return wide;
  return ir::make_cast(side->type, ir::make_apply(type, Op::narrow, {wide}, side->where));
}

Expr plain_term(const Expr& term) {
  const ir::Apply* product = ir::as(term, Op::mul);
  if (product == nullptr) return plain(term);
  return applied(Op::mul, {plain_factor(product->args[0]), plain_factor(product->args[1])});
}

class Rules {
 public:
  Rules(const ir::Program& program, const ir::Definition& leader, const Freedom& freedom,
        std::vector<ir::Read> beside, Names& names)
      : program_(program),
        leader_(leader),
        over_(leader.reduction->axes),
        freedom_(freedom),
        names_(names),
        beside_(std::move(beside)),
        members_(members_of(program, leader, freedom, beside_)) {
    // Only the Funcs from the first member to the last member or the leader need to be searched.
    std::set<const ir::Definition*> ends = {ir::find_definition(program, leader.name)};
    for (const std::string& member : std::views::keys(members_)) {
      dependent_.insert(member);
      ends.insert(ir::find_definition(program, member));
    }
    for (const ir::Definition& func : std::span(*ends.begin(), *ends.rbegin() + 1)) {
      for (const std::string& read : ir::tensors_read(func)) {
        if (dependent_.contains(read)) dependent_.insert(func.name);
      }
    }
  }

  Group run() {
    if (members_.empty()) {
      throw NoRule(
          fmt::format("{} needs no other reduction over this axis, or only ones that are "
                      "placed elsewhere. Remove this step, or their placements.",
                      leader_.name));
    }
    const ir::Read alongside{.indices = {leader_.axes.begin(), leader_.axes.end()}};
    for (const std::string& name : freedom_.companions) {
      result_of(*ir::find_definition(program_, name), alongside);
    }
    for (const ir::Read& read : beside_) {
      if (!members_.contains(read.tensor) || moves(ir::make_read(Type::f32, read))) continue;
      result_of(*ir::find_definition(program_, read.tensor), read);
    }
    result_of(leader_, alongside);
    return std::move(group_);
  }

 private:
  /// Returns the tensors that `value` reads directly and that depend on a member's result.
  std::vector<std::string> needs_of(const Expr& value) const {
    std::vector<std::string> needs = ir::tensors_read({.values = {value}});
    std::erase_if(needs, [&](const std::string& name) { return !dependent_.contains(name); });
    return needs;
  }

  /// Names one such dependency for an error message: the latest, by the name that the user gave it.
  std::string need_of(const Expr& value) const {
    const std::vector<std::string> needs = needs_of(value);
    for (const Running& running : std::views::reverse(group_.running)) {
      if (std::ranges::count(needs, running.func.name) != 0) return running.stem;
    }
    return needs.at(0);
  }

  bool depends(const Expr& value) const { return !needs_of(value).empty(); }
  bool moves(const Expr& value) const { return uses_any(value, over_); }

  [[noreturn]] void no_rule(const Expr& value) const {
    const auto* call = ir::as<ir::Apply>(value);
    if (call == nullptr) {
      throw NoRule(
          fmt::format("{0} reads {1}, which would see a partial result inside the loop. "
                      "Only inlined Funcs may stand between the reductions.",
                      current_, need_of(value)));
    }
    const std::string place = fmt::format("{}:{}", value->where.file, value->where.line);
    if (call->op == Op::cast && ir::is_float(value->type)) {
      throw NoRule(
          fmt::format("{} needs {} under the cast at {}, which always rounds, so no scale "
                      "can cross it. Write narrow({}, ...).",
                      current_, need_of(value), place, ir::name_of(value->type)));
    }
    throw NoRule(
        fmt::format("{} needs {} under the {} at {}, and no rule repairs that as {} "
                    "changes. The rules are for exp(a - m), a scale, and (a - m)^2.",
                    current_, need_of(value), ir::name_of(call->op), place, need_of(value)));
  }

  /// Inlines into `term` the Funcs that depend on a member, and replaces each read of a member by
  /// that member's value in terms of the Runnings.
  Expr opened(const Expr& term) {
    const auto is_between = [&](const std::string& name) {
      return dependent_.contains(name) && is_map(*ir::find_definition(program_, name)) &&
             freedom_.may_join(name);
    };
    return ir::rewrite(ir::inline_reads(program_, term, is_between), [&](const Expr& node) {
      if (freedom_.may_move_roundings && ir::is_forced_rounding(node) && depends(node) &&
          moves(node)) {
        return ir::make_apply(node->type, Op::narrow, ir::as<ir::Apply>(node)->args, node->where);
      }
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || !members_.contains(read->tensor) || read->fill || moves(node)) {
        return node;
      }
      return result_of(*ir::find_definition(program_, read->tensor), *read).at(read->component);
    });
  }

  Expr spelled_out(const Expr& value) const {
    return plain(ir::inline_reads(
        program_, value, [&](const std::string& name) { return freedom_.is_inlined(name); }));
  }

  Exprs result_of(const ir::Definition& func, const ir::Read& read) {
    for (const Result& known : group_.results) {
      if (known.func == func.name && known.at == read.indices) return known.values;
    }
    const std::int64_t before = &func == &leader_ ? 0 : members_.at(func.name);
    std::vector<ir::Index> positions(over_.begin(), over_.end());
    positions[0] = positions[0] + before;
    Exprs terms = terms_at(func, read, positions);
    for (Expr& term : terms) term = opened(term);
    current_ = func.name;
    Exprs indices(read.indices.size());
    std::ranges::transform(read.indices, indices.begin(), ir::make_index_value);
    axes_ = &func == &leader_ ? leader_.axes : used_by(indices, leader_.axes);
    Result result{func.name, read.indices, reduced(terms, func.reduction->combiner),
                  static_cast<int>(group_.running.size()) - 1};
    group_.running.back().func.where = func.where;
    if (&func != &leader_) reuse_twin(result);
    // The terms that lie outside the loop's range are merged in after the loop.
    for (std::int64_t n = 0; n < extra_terms(func, over_); ++n) {
      Exprs extra = terms_at(func, read, {n < before ? n : over_[0].extent() + n});
      for (Expr& term : extra) term = spelled_out(opened(term));
      result.values = ir::combine(func.reduction->combiner, result.values, extra);
    }
    return group_.results.emplace_back(std::move(result)).values;
  }

  /// If an earlier Running equals the last one, drops the last, and makes `result` read the
  /// earlier. A softmax and a logsumexp of the same scores then share their maximum and their
  /// total.
  void reuse_twin(Result& result) {
    const Running& last = group_.running.back();
    const auto twin = std::ranges::find_if(group_.running, [&](const Running& other) {
      return other.follows == last.follows && other.rate == last.rate &&
             other.func.axes == last.func.axes &&
             std::ranges::equal(other.func.values, last.func.values, ir::same) &&
             std::ranges::equal(other.func.reduction->combiner.merged,
                                last.func.reduction->combiner.merged, ir::same) &&
             std::ranges::equal(other.func.reduction->combiner.identity,
                                last.func.reduction->combiner.identity, ir::same);
    });
    if (&*twin == &last) return;
    for (Expr& value : result.values)
      value = ir::with_renamed(value, last.func.name, twin->func.name);
    result.running = static_cast<int>(twin - group_.running.begin());
    group_.running.pop_back();
  }

  /// Adds a Running to the group, and returns a read of each of its components.
  Exprs add(const std::string& stem, const std::vector<ir::Symbol>& axes, const Exprs& terms,
            const ir::Combiner& combiner) {
    ir::Definition func = define(names_.fresh(stem + "_running"), axes, terms, leader_.where);
    func.reduction = {over_, combiner};
    dependent_.insert(func.name);
    Exprs reads;
    for (const Expr& term : terms) {
      reads.push_back(read_at(func.name, term->type, axes, static_cast<int>(reads.size())));
    }
    group_.running.push_back({std::move(func), stem});
    return reads;
  }

  Exprs reduced(const Exprs& terms, const ir::Combiner& combiner) {
    const auto needy = std::ranges::find_if(terms, [&](const Expr& term) { return depends(term); });
    if (needy == terms.end()) {
      if (combiner.kind != Kind::max) return add(current_, axes_, terms, combiner);
      const Expr term = spelled_out(terms[0]);
      return {scaled_like(term, add(current_, axes_, {peeled(term).core}, combiner)[0])};
    }
    if (const Expr shifted = combiner.kind == Kind::max ? shifted_peak(terms[0]) : nullptr) {
      return {shifted};
    }
    if (!is_sum(combiner) || !ir::is_float((*needy)->type)) {
      throw NoRule(
          fmt::format("{} needs {}, and only a sum of floats can be repaired as that "
                      "changes. Remove this step, so that they run in turn.",
                      current_, need_of(*needy)));
    }
    const Expr first = plain(terms[0]);
    const ir::Apply* square = ir::as(first, Op::mul);
    if (terms.size() == 1 && square != nullptr && ir::same(square->args[0], square->args[1]) &&
        moves(first)) {
      const Difference deviation = difference_of(square->args[0]);
      const Moments moments = moments_of(deviation.moving, over_);
      return {squares_about(deviation.base, add(current_, axes_, moments.terms, moments.combiner))};
    }
    return summed(terms, combiner);
  }

  /// The rule max(a - m) = max(a) - m, where m is a member that takes the maximum of `a`. It serves
  /// a softmax whose argument has had its maximum subtracted already. Returns null for other terms.
  Expr shifted_peak(const Expr& term) {
    const Expr value = plain(term);
    const ir::Apply* difference = ir::as(value, Op::sub);
    if (difference == nullptr || depends(difference->args[0])) return nullptr;
    const Expr moving = spelled_out(difference->args[0]);
    const bool is_own_peak = std::ranges::any_of(group_.results, [&](const Result& known) {
      return known.running == peak_of(peeled(moving).core) &&
             ir::same(plain(known.values[0]), difference->args[1]);
    });
    if (!is_own_peak) return nullptr;
    const Expr peak = reduced({moving}, ir::make_combiner(Kind::max, value->type))[0];
    return applied(Op::sub, {peak, difference->args[1]});
  }

  Exprs summed(const Exprs& terms, const ir::Combiner& combiner) {
    std::vector<Factors> factors;
    Exprs insides;
    for (const Expr& term : terms) {
      const Factors& next = factors.emplace_back(factors_of(term, nullptr));
      if (next.follows != factors[0].follows || next.rate != factors[0].rate) {
        throw NoRule(
            fmt::format("the components of {} would need different repairs. Make each a "
                        "Func of its own.",
                        current_));
      }
      insides.push_back(next.inside ? plain_term(next.inside) : ir::make_constant(term->type, 1));
    }
    Exprs sums = add(current_, axes_, insides, combiner);
    group_.running.back().follows = factors[0].follows;
    group_.running.back().rate = factors[0].rate;
    for (std::size_t n = 0; n < sums.size(); ++n) {
      const Expr zero = ir::make_constant(sums[n]->type, 0);
      sums[n] = ir::make_masked(may_be_empty(), joined(Op::mul, sums[n], factors[n].outside), zero);
      for (const Expr& guard : factors[n].guards)
        sums[n] = applied(Op::select, {guard, sums[n], zero});
    }
    return sums;
  }

  /// Returns the conditions that the reduced axes are not empty, where that cannot be proved. An
  /// empty sum must give 0 even if its outside factor is NaN.
  ir::Conditions may_be_empty() const {
    ir::Conditions required;
    for (const ir::Requirement& known : program_.requirements) required.push_back(known.condition);
    ir::Conditions filled;
    for (const ir::Symbol& axis : over_) {
      if (!ir::proves({0, axis.extent()}, required)) filled.push_back({0, axis.extent()});
    }
    return filled;
  }

  /// Splits `value` into Factors. `chosen` is the condition under which the enclosing selects pick
  /// `value`, or null if there are none.
  Factors factors_of(const Expr& value, const Expr& chosen) {
    if (!depends(value)) return {.inside = value};
    if (!moves(value) && ir::is_float(value->type)) {
      return {.outside = plain(ir::make_cast(ir::arithmetic_type(value->type), value))};
    }
    const auto* call = ir::as<ir::Apply>(value);
    if (call == nullptr) no_rule(value);
    if (is_widening(value) || call->op == Op::narrow || call->op == Op::neg) {
      Factors factors = factors_of(call->args[0], chosen);
      factors.inside = ir::make_apply(value->type, call->op, {factors.inside}, value->where);
      return factors;
    }
    switch (call->op) {
      case Op::mul: return product(value, chosen);
      case Op::div: return quotient(value, chosen);
      case Op::select: return selection(value, chosen);
      case Op::exp: return exponential(call->args[0], std::numbers::log2e, chosen);
      case Op::exp2: return exponential(call->args[0], 1, chosen);
      default: no_rule(value);
    }
  }

  Factors product(const Expr& value, const Expr& chosen) {
    Factors a = factors_of(ir::as<ir::Apply>(value)->args[0], chosen);
    Factors b = factors_of(ir::as<ir::Apply>(value)->args[1], chosen);
    if (a.follows >= 0 && b.follows >= 0) no_rule(value);
    a.guards.insert(a.guards.end(), b.guards.begin(), b.guards.end());
    const Factors& repaired = a.follows >= 0 ? a : b;
    return {joined(Op::mul, a.inside, b.inside), joined(Op::mul, a.outside, b.outside), a.guards,
            repaired.follows, repaired.rate};
  }

  Factors quotient(const Expr& value, const Expr& chosen) {
    const Expr& divisor = ir::as<ir::Apply>(value)->args[1];
    const bool stays_inside = !depends(divisor);
    if (!stays_inside && moves(divisor)) no_rule(value);
    Factors factors = factors_of(ir::as<ir::Apply>(value)->args[0], chosen);
    Expr& dividend = stays_inside ? factors.inside : factors.outside;
    dividend =
        joined(Op::div, dividend ? dividend : ir::make_constant(value->type, 1), plain(divisor));
    return factors;
  }

  Factors selection(const Expr& value, const Expr& chosen) {
    const Exprs& args = ir::as<ir::Apply>(value)->args;
    const bool first_is_zero = is_constant(args[1], 0);
    if (!first_is_zero && !is_constant(args[2], 0)) no_rule(value);
    const Expr condition = spelled_out(first_is_zero ? applied(Op::bit_not, {args[0]}) : args[0]);
    const Expr& taken = args[first_is_zero ? 2 : 1];
    if (!moves(condition)) {
      Factors factors = factors_of(taken, chosen);
      factors.guards.push_back(condition);
      return factors;
    }
    if (depends(condition)) no_rule(value);
    const Expr both = joined(Op::bit_and, chosen, condition);
    Factors factors = factors_of(taken, both);
    const Expr inside = factors.inside ? factors.inside : ir::make_constant(value->type, 1);
    factors.inside = applied(Op::select, {condition, inside, args[first_is_zero ? 1 : 2]});
    factors.guards.push_back(ever(both));
    return factors;
  }

  /// Returns an expression that is true if `condition` holds anywhere along the loop, by counting
  /// in another Running. A sum whose terms are all masked must give 0 even if its outside factor is
  /// NaN.
  Expr ever(const Expr& condition) {
    const Expr zero = ir::make_constant(Type::f32, 0);
    const Expr counted = applied(Op::select, {condition, ir::make_constant(Type::f32, 1), zero});
    const auto known = std::ranges::find_if(group_.running, [&](const Running& other) {
      return other.func.reduction->combiner.kind == Kind::sum &&
             ir::same(other.func.values[0], counted);
    });
    const Expr count = known != group_.running.end()
                           ? read_at(known->func.name, Type::f32, known->func.axes)
                           : add(current_ + "_count", used_by({counted}, axes_), {counted},
                                 ir::make_combiner(Kind::sum, Type::f32))[0];
    return applied(Op::less, {zero, count});
  }

  Difference difference_of(const Expr& value) const {
    const auto negated = [](const Expr& x) {
      if (!x) return x;
      const ir::Apply* negative = ir::as(x, Op::neg);
      return negative != nullptr ? negative->args[0] : applied(Op::neg, {x});
    };
    if (!depends(value)) return {value, nullptr};
    if (!moves(value)) return {nullptr, negated(value)};
    if (const auto [scale, core] = peeled(value); scale != 1) {
      const Difference inside = difference_of(core);
      return {applied(Op::mul, {inside.moving, ir::make_constant(value->type, scale)}),
              scaled(inside.base, scale)};
    }
    const auto* call = ir::as<ir::Apply>(value);
    if (call == nullptr || (call->op != Op::add && call->op != Op::sub && call->op != Op::neg)) {
      no_rule(value);
    }
    const Difference a = call->op == Op::neg ? Difference{} : difference_of(call->args[0]);
    Difference b = difference_of(call->args.back());
    if (call->op != Op::add) b = {negated(b.moving), negated(b.base)};
    return {joined(Op::add, a.moving, b.moving), joined(Op::add, a.base, b.base)};
  }

  int peak_of(const Expr& exponent) const {
    const auto found = std::ranges::find_if(group_.running, [&](const Running& other) {
      return other.func.reduction->combiner.kind == Kind::max &&
             ir::same(other.func.values[0], exponent);
    });
    return found != group_.running.end() ? static_cast<int>(found - group_.running.begin()) : -1;
  }

  /// The online softmax rule: exp(a - u) = exp(a - ref) * exp(ref - u), where ref is the running
  /// maximum of `a`. That maximum is added to the group if the algorithm has none. Terms that a
  /// select discards are masked to -inf, so that they do not raise it.
  Factors exponential(const Expr& power, double rate, const Expr& chosen) {
    const Type type = power->type;
    const Difference parts = difference_of(plain(power));
    auto [scale, exponent] = peeled(spelled_out(parts.moving));
    if (chosen && peak_of(exponent) < 0) {
      exponent = applied(Op::select, {chosen, exponent, minus_infinity(type)});
    }
    if (peak_of(exponent) < 0) {
      add(current_ + "_peak", used_by({exponent}, axes_), {exponent},
          ir::make_combiner(Kind::max, type));
    }
    const ir::Definition& peak = group_.running[peak_of(exponent)].func;
    const Expr ref = made_finite(read_at(peak.name, type, peak.axes));
    return {.inside = weight_of(type),
            .outside = growth(ref, scaled(parts.base, 1 / scale), scale * rate),
            .follows = peak_of(exponent),
            .rate = scale * rate};
  }

  const ir::Program& program_;
  const ir::Definition& leader_;
  const std::vector<ir::Symbol>& over_;
  const Freedom& freedom_;
  Names& names_;
  std::vector<ir::Read> beside_;  ///< Reductions that may join although the leader needs none.
  Members members_;
  /// The members, the Runnings, and every Func that depends on them.
  std::set<std::string> dependent_;
  Group group_;
  std::string current_;           ///< The reduction that is being rewritten.
  std::vector<ir::Symbol> axes_;  ///< The leader's axes that current_ uses.
};

}  // namespace

Names::Names(const ir::Program& program) : taken_(ir::names_in(program)) {}

std::string Names::fresh(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; !taken_.insert(name).second; ++number) {
    name = fmt::format("{}{}", wanted, number);
  }
  return name;
}

Expr weight_of(Type type) { return ir::make_variable(type, "(weight)"); }

Group group_of(const ir::Program& program, const ir::Definition& leader, const Freedom& freedom,
               Names& names) {
  const std::vector<ir::Read> readers = reductions_beside(program, leader, freedom);
  std::vector<ir::Read> totals = totals_beside(program, leader, freedom);
  if (totals.empty()) return Rules(program, leader, freedom, readers, names).run();
  totals.insert(totals.end(), readers.begin(), readers.end());
  const Names unused = names;
  try {
    return Rules(program, leader, freedom, std::move(totals), names).run();
  } catch (const NoRule&) {
    // The leader does not depend on the totals, so retry without them. They then run on their own.
    names = unused;
    return Rules(program, leader, freedom, readers, names).run();
  }
}

}  // namespace tw::sched::rolling
