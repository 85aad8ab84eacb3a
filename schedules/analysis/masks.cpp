#include "schedules/analysis/masks.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "dsl/ir/arithmetic.h"
#include "dsl/ir/number.h"
#include "dsl/transforms/guards.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/gathers.h"
#include "schedules/analysis/leaves.h"

namespace tw::sched {
namespace {

using ir::Expr;

/// An expression has the constant value `fill` wherever the condition `live` fails.
struct Mask {
  ir::Less live;
  ir::Constant fill;
};
using Masks = std::vector<Mask>;

bool has_symbol(const std::vector<ir::Symbol>& symbols, const ir::Symbol& symbol) {
  return std::ranges::count(symbols, symbol.name(), &ir::Symbol::name) != 0;
}

bool uses_one_of(const Expr& value, const std::vector<ir::Symbol>& axes) {
  return std::ranges::any_of(ir::symbols_of(value),
                             [&](const ir::Symbol& symbol) { return has_symbol(axes, symbol); });
}

/// How far `condition` is from failing. The margin is negative exactly where the condition fails.
ir::Index margin_in(const ir::Less& condition) { return condition.right - condition.left - 1; }

/// The Apply of `value`, if it is a sum, a difference or a cast of integers. Otherwise null.
const ir::Apply* as_linear(const Expr& value) {
  const auto* call = ir::as<ir::Apply>(value);
  const bool is_linear =
      call != nullptr && !ir::is_float(call->args[0]->type) &&
      (call->op == ir::Op::cast || call->op == ir::Op::add || call->op == ir::Op::sub);
  return is_linear ? call : nullptr;
}

/// Whether `value` is an index, or a sum that has one among its terms.
bool adds_an_index(const Expr& value) {
  if (ir::as<ir::IndexValue>(value) != nullptr) return true;
  const ir::Apply* call = as_linear(value);
  return call != nullptr && std::ranges::any_of(call->args, adds_an_index);
}

using ExprTest = std::function<bool(const Expr&)>;

/// Converts the parts of `value` that `moves` selects to index arithmetic. The others become
/// opaque.
std::optional<ir::Index> integer_as_index(const Expr& value, const ExprTest& moves) {
  if (const auto* index = ir::as<ir::IndexValue>(value)) return index->index;
  if (const auto* constant = ir::as<ir::Constant>(value)) return ir::Index(constant->integer);
  if (!moves(value)) {
    const ir::Apply* cast = ir::as(value, ir::Op::cast);
    const Type from = cast != nullptr ? cast->args[0]->type : value->type;
    const bool widens = !ir::is_float(from) && ir::bytes_of(from) > 1 &&
                        ir::bytes_of(from) < ir::bytes_of(value->type) &&
                        !ir::is_unsigned(value->type);
    return ir::Index::opaque(widens ? cast->args[0] : value);
  }
  const ir::Apply* call = as_linear(value);
  if (call == nullptr) return {};
  std::optional<ir::Index> result = integer_as_index(call->args[0], moves);
  if (result && call->op != ir::Op::cast) {
    const std::optional<ir::Index> other = integer_as_index(call->args[1], moves);
    if (!other) return {};
    result = call->op == ir::Op::add ? *result + *other : *result - *other;
  }
  // Integer arithmetic wraps and index arithmetic does not, so the result must provably fit its
  // type.
  const bool fits = result && ir::range_of(*result).min >= ir::lowest_integer(value->type) &&
                    ir::range_of(*result).max <= ir::highest_integer(value->type);
  return fits ? result : std::nullopt;
}

Expr comparing_indices(const Expr& node, const ExprTest& moves) {
  const auto* call = ir::as<ir::Apply>(node);
  if (call == nullptr || ir::kind_of(call->op) != ir::OpKind::comparison ||
      ir::is_float(call->args[0]->type) || std::ranges::none_of(call->args, moves)) {
    return node;
  }
  const auto a = integer_as_index(call->args[0], moves);
  const auto b = integer_as_index(call->args[1], moves);
  if (!a || !b) return node;
  return ir::make_apply(Type::boolean, call->op,
                        {ir::make_index_value(*a), ir::make_index_value(*b)});
}

bool is_equal(Type type, const ir::Constant& a, const ir::Constant& b) {
  return ir::is_float(type) ? a.real == b.real : a.integer == b.integer;
}

/// Whether `op` gives `value` when that is its operand at `side` and its other operand is finite.
bool absorbs(ir::Op op, Type type, std::size_t side, const ir::Constant& value) {
  const bool is_zero = is_equal(type, value, {});
  const bool is_infinite = ir::is_float(type) && std::isinf(value.real);
  switch (op) {
    case ir::Op::mul:
    case ir::Op::bit_and: return is_zero;
    case ir::Op::bit_or: return type == Type::boolean && !is_zero;
    case ir::Op::add: return is_infinite;
    case ir::Op::sub: return is_infinite && side == 0;
    case ir::Op::div: return is_zero && side == 0;
    default: return false;
  }
}

/// Whether `live` holds at some position of each row that shares one value of `statistic`.
bool leaves_no_row_empty(const ir::Less& live, const Expr& statistic) {
  const std::vector<ir::Symbol> row = ir::symbols_of(statistic);
  const auto margin = ir::interval_of(margin_in(live), [&](const ir::Symbol& symbol) {
    return symbol.is_axis() && !has_symbol(row, symbol);
  });
  return margin && ir::proves({-1, margin->max});
}

/// Finds the masks of expressions, by folding each operation on the fills of its operands.
class MaskFinder {
 public:
  /// With a `scheduled` program, the finder looks into the Funcs that an expression reads. It
  /// passes through at most `stored` Funcs at root, which keeps its time independent of the
  /// program's size.
  explicit MaskFinder(const Scheduled* scheduled = nullptr, int stored = 0)
      : scheduled_(scheduled), stored_(stored) {}

  const Masks& masks_of(const Expr& node) {
    if (const auto known = found_.find(node); known != found_.end()) return known->second;
    Masks masks;
    if (const auto* call = ir::as<ir::Apply>(node)) masks = of_operation(node, *call);
    if (const auto* read = ir::as<ir::Read>(node)) masks = of_read(node->type, *read);
    return found_[node] = std::move(masks);
  }

  /// Conditions outside of which `node` equals the constant `idle`.
  ir::Conditions differs_from(const Expr& node, const Expr& idle) {
    ir::Conditions live;
    for (const Mask& mask : masks_of(node)) {
      if (is_equal(idle->type, mask.fill, *ir::as<ir::Constant>(idle))) live.push_back(mask.live);
    }
    return live;
  }

 private:
  Masks of_operation(const Expr& node, const ir::Apply& call) {
    Masks masks = of_comparison(node, call);
    for (const Expr& operand : call.args) {
      for (const Mask& inner : masks_of(operand)) {
        if (std::ranges::count(masks, inner.live, &Mask::live) != 0) continue;
        if (const auto fill = folded(node->type, call, inner.live))
          masks.push_back({inner.live, *fill});
      }
    }
    return masks;
  }

  static Masks of_comparison(const Expr& node, const ir::Apply& call) {
    if (ir::kind_of(call.op) != ir::OpKind::comparison || ir::is_float(call.args[0]->type))
      return {};
    const Expr test = as_index_comparison(node);
    Masks masks;
    for (const bool outcome : {true, false}) {
      for (const ir::Less& live : ir::implied_by(test, outcome)) {
        masks.push_back({live, {.integer = outcome ? 0 : 1}});
      }
    }
    return masks;
  }

  Masks of_read(Type type, const ir::Read& read) {
    if (scheduled_ == nullptr || std::ranges::any_of(read.indices, ir::is_data_dependent))
      return {};
    Masks masks = of_producer(read);
    if (!read.fill) return masks;
    const ir::Constant& fill = *ir::as<ir::Constant>(read.fill);
    std::erase_if(masks, [&](const Mask& mask) { return !is_equal(type, mask.fill, fill); });
    for (const ir::Less& inside :
         ir::unproved_bounds(read.indices, ir::shape_of(scheduled_->program, read.tensor))) {
      masks.push_back({inside, fill});
    }
    return masks;
  }

  Masks of_producer(const ir::Read& read) {
    const ir::Definition* func = ir::find_definition(scheduled_->program, read.tensor);
    if (func == nullptr || func->reduction || !func->carries.empty()) return {};
    const FuncSchedule& schedule = scheduled_->funcs.at(func->name);
    const bool is_stored = schedule.placement == Placement::root;
    // In a multi-launch scan, a stored Func may hold what an earlier step has computed.
    if (is_stored && (stored_ == 0 || !schedule.multi_launch_state.empty())) return {};
    const auto [entry, is_new] = producers_.try_emplace({func->name, read.component});
    if (is_new) {
      stored_ -= is_stored ? 1 : 0;
      entry->second = masks_of(inlined_values(*scheduled_, *func).at(read.component));
      stored_ += is_stored ? 1 : 0;
    }
    ir::Substitution position;
    for (std::size_t d = 0; d < func->axes.size(); ++d)
      position[func->axes[d].name()] = read.indices[d];
    Masks masks;
    for (const Mask& mask : entry->second) {
      // A length that only another kernel reads is not among this kernel's arguments.
      if (is_stored && ir::is_data_dependent(margin_in(mask.live))) continue;
      masks.push_back({ir::substitute(mask.live, position), mask.fill});
    }
    return masks;
  }

  std::optional<ir::Constant> fill_of(const Expr& node, const ir::Less& live) {
    if (const auto* constant = ir::as<ir::Constant>(node)) return *constant;
    const Masks& masks = masks_of(node);
    const auto mask = std::ranges::find(masks, live, &Mask::live);
    return mask != masks.end() ? std::optional(mask->fill) : std::nullopt;
  }

  /// The value of `call` where `live` fails, if that is a constant.
  std::optional<ir::Constant> folded(Type type, const ir::Apply& call, const ir::Less& live) {
    std::vector<std::optional<ir::Constant>> fills;
    fills.reserve(call.args.size());
    for (const Expr& operand : call.args) fills.push_back(fill_of(operand, live));
    if (call.op == ir::Op::select) {
      if (fills[0]) return fills[fills[0]->integer != 0 ? 1 : 2];
      return fills[1] && fills[2] && is_equal(type, *fills[1], *fills[2]) ? fills[1] : std::nullopt;
    }
    if (call.op == ir::Op::bit_cast) return {};  // A fill of 0 may stand for -0.
    const Type from = call.args[0]->type;
    if (fills.front() && fills.back()) {
      if (ir::kind_of(call.op) == ir::OpKind::conversion)
        return ir::apply_cast(type, from, *fills.front());
      // A fill of 0 may stand for -0, so a quotient by it has no known sign.
      if (call.op == ir::Op::div && fills.back()->real == 0) return {};
      return ir::apply_op(call.op, from, *fills.front(), *fills.back());
    }
    const std::size_t side = fills.front() ? 0 : 1;
    if (!absorbs(call.op, from, side, *fills[side])) return {};
    // A softmax subtracts its row's maximum and divides by its row's total. In a row that is all
    // masked, both give NaN although every input is finite, so such a row must not be skipped.
    const bool normalises = call.op == ir::Op::sub || call.op == ir::Op::div;
    return !normalises || leaves_no_row_empty(live, call.args[1]) ? fills[side] : std::nullopt;
  }

  const Scheduled* scheduled_;
  int stored_;
  std::map<Expr, Masks> found_;
  std::map<std::pair<std::string, int>, Masks> producers_;
};

/// Narrows `shared` to the conditions that `other` implies too. Nothing stands for "nowhere".
void keep_shared(std::optional<ir::Conditions>& shared, const ir::Conditions& other) {
  if (!shared) shared = other;
  std::erase_if(*shared, [&](const ir::Less& condition) {
    return std::ranges::count(other, condition) == 0 && !ir::proves(condition, other);
  });
}

ir::Conditions live_terms(MaskFinder& finder, const std::vector<Expr>& terms,
                          const std::vector<Expr>& identities) {
  std::optional<ir::Conditions> live;
  for (std::size_t n = 0; n < terms.size(); ++n) {
    keep_shared(live, finder.differs_from(terms[n], identities[n]));
  }
  return live.value_or(ir::Conditions{});
}

/// Finds where the readers of a Func inside one kernel need its elements.
class NeedFinder {
 public:
  NeedFinder(const Scheduled& scheduled, std::span<const ir::Definition* const> kernel,
             MaskFinder& masks)
      : scheduled_(scheduled), kernel_(kernel), masks_(masks) {}

  /// Conditions on the axes of `func`, outside of which no reader needs it.
  ir::Conditions needed(const ir::Definition& func) {
    // An element of a cumulative Func that no reader takes still feeds the later ones.
    if (!is_outside_reductions(func.name) || ir::cumulative_of(func) != nullptr) return {};
    if (scheduled_.funcs.at(func.name).is_stored_too) return {};
    if (const auto known = needs_.find(func.name); known != needs_.end()) return known->second;
    std::optional<ir::Conditions> needs;
    for (const ir::Definition* reader : kernel_) {
      for (const Expr& value : inlined_values(scheduled_, *reader)) {
        for (const Expr& read : ir::reads_of(value, func.name)) {
          // A butterfly's selects only pick among results that it computes in any case.
          if (is_butterfly(*reader)) return needs_[func.name] = {};
          std::map<Expr, std::optional<ir::Conditions>> done;
          ir::Conditions matters = *depends(value, read, done);
          std::ranges::copy(needed(*reader), std::back_inserter(matters));
          keep_shared(needs, over_axes_of(func, *ir::as<ir::Read>(read), matters));
        }
      }
    }
    return needs_[func.name] = needs.value_or(ir::Conditions{});
  }

 private:
  /// Whether `func` is computed inside another Func, but in no loop of a reduction or a scan. Such
  /// a loop skips the masked tiles itself, together with all that is computed in them.
  [[nodiscard]] bool is_outside_reductions(const std::string& func) const {
    const FuncSchedule& schedule = scheduled_.funcs.at(func);
    if (schedule.placement != Placement::at) return false;
    const FuncSchedule& owner = scheduled_.funcs.at(schedule.site.func);
    const Leaf* site = find_leaf(owner, schedule.site.axis);
    return site != nullptr &&
           std::none_of(owner.leaves.data(), site + 1, std::mem_fn(&Leaf::reduces)) &&
           (owner.placement == Placement::root || is_outside_reductions(schedule.site.func));
  }

  /// Conditions outside of which `node` does not depend on `read`. Nothing if it never does.
  std::optional<ir::Conditions> depends(const Expr& node, const Expr& read,
                                        std::map<Expr, std::optional<ir::Conditions>>& done) {
    if (ir::same(node, read)) return ir::Conditions{};
    if (const auto known = done.find(node); known != done.end()) return known->second;
    const std::vector<Expr> operands = ir::operands_of(node);
    std::optional<ir::Conditions> matters;
    for (std::size_t n = 0; n < operands.size(); ++n) {
      std::optional<ir::Conditions> inner = depends(operands[n], read, done);
      if (!inner) continue;
      if (ir::as(node, ir::Op::select) != nullptr && n > 0) {
        const Expr untaken = ir::make_integer(Type::boolean, n == 1 ? 0 : 1);
        std::ranges::copy(masks_.differs_from(operands[0], untaken), std::back_inserter(*inner));
      }
      keep_shared(matters, *inner);
    }
    if (matters) {
      for (const Mask& mask : masks_.masks_of(node)) {
        if (std::ranges::count(*matters, mask.live) == 0) matters->push_back(mask.live);
      }
    }
    return done[node] = matters;
  }

  /// Restates a reader's `conditions` over the axes of `func`. Drops those that use an axis which
  /// is not itself an index of `read`.
  static ir::Conditions over_axes_of(const ir::Definition& func, const ir::Read& read,
                                     ir::Conditions conditions) {
    ir::Substitution renamed;
    for (std::size_t d = 0; d < func.axes.size(); ++d) {
      const std::optional<ir::Symbol> axis = read.indices[d].symbol();
      if (axis && axis->is_axis()) renamed[axis->name()] = func.axes[d];
    }
    std::erase_if(conditions, [&](const ir::Less& condition) {
      return std::ranges::any_of(ir::symbols_of(margin_in(condition)), [&](auto& symbol) {
        return symbol.is_axis() && !renamed.contains(symbol.name());
      });
    });
    return ir::substitute(conditions, renamed);
  }

  const Scheduled& scheduled_;
  std::span<const ir::Definition* const> kernel_;
  MaskFinder& masks_;
  std::map<std::string, ir::Conditions> needs_;
};

/// Whether a loop's bounds can follow `live`, and gain enough from it: its margin is linear in the
/// reducing axes, and negative over a quarter of its range. Data may give it any value.
bool is_worth_skipping(const Scheduled& scheduled, const ir::Definition& func,
                       const ir::Less& live) {
  const ir::Index margin = margin_in(live);
  for (const ir::Symbol& axis : func.reduction->axes) {
    if (!ir::stride_along(margin, axis)) return false;
  }
  if (ir::is_data_dependent(margin)) {
    // A loop's bounds are computed outside it, where the kernel's own tiles may not exist yet.
    return std::ranges::none_of(
        ir::tensors_read({.values = {ir::make_index_value(margin)}}), [&](auto& tensor) {
          const auto producer = scheduled.funcs.find(tensor);
          return producer != scheduled.funcs.end() && producer->second.placement != Placement::root;
        });
  }
  const std::map<std::string, std::int64_t>& sizes = scheduled.program.typical_sizes;
  const ir::Range range = ir::range_of(ir::substitute(margin, {sizes.begin(), sizes.end()}));
  return range.min < 0 && -range.min > range.max / 3;
}

/// Whether `member` is computed inside the loops of `func`.
bool lies_inside(const Scheduled& scheduled, const std::string& member, const std::string& func) {
  const FuncSchedule& schedule = scheduled.funcs.at(member);
  return schedule.placement == Placement::at &&
         (schedule.site.func == func || lies_inside(scheduled, schedule.site.func, func));
}

/// Leaves in `live` the conditions that can be skipped without losing the check of a gather. A
/// gather of `func` itself needs a guard on the condition. For a gather of a Func inside its loops,
/// whose axes are others, any guard will do.
void keep_checks(const Scheduled& scheduled, const ir::Definition& func,
                 std::span<const ir::Definition* const> kernel, MaskFinder& masks,
                 ir::Conditions& live) {
  for (const ir::Definition* member : kernel) {
    const bool is_own = member->name == func.name;
    if (!is_own && !lies_inside(scheduled, member->name, func.name)) continue;
    for (const Expr& value : inlined_values(scheduled, *member)) {
      for (const auto& [read, index] : checked_indices(scheduled.program, value)) {
        const auto is_checked_before = [&](const ir::Less& condition) {
          const Expr margin = ir::make_index_value(margin_in(condition));
          return std::ranges::any_of(ir::reads_of(margin, ir::as<ir::Read>(read)->tensor),
                                     [&](const Expr& other) { return ir::same(other, read); });
        };
        if (is_own ? std::ranges::any_of(live, is_checked_before) : ir::as_guard(index) != nullptr)
          continue;
        ir::Conditions guards;
        for (const ir::Apply* guard = ir::as_guard(index); guard != nullptr;
             guard = ir::as_guard(ir::Index::opaque(guard->args[1]))) {
          std::ranges::copy(masks.differs_from(guard->args[0], ir::make_integer(Type::boolean, 0)),
                            std::back_inserter(guards));
        }
        if (std::erase_if(live, [&](auto& it) { return std::ranges::count(guards, it) == 0; }) > 0)
          return keep_checks(scheduled, func, kernel, masks, live);
      }
    }
  }
}

}  // namespace

Expr as_index_comparison(const Expr& node, const std::vector<ir::Symbol>& over) {
  return comparing_indices(node, [&](const Expr& value) { return uses_one_of(value, over); });
}

Expr as_index_comparison(const Expr& node) { return comparing_indices(node, adds_an_index); }

ir::Conditions live_terms(const std::vector<Expr>& terms, const std::vector<Expr>& identities) {
  MaskFinder finder;
  return live_terms(finder, terms, identities);
}

ir::Conditions live_conditions(const Scheduled& scheduled, const ir::Definition& func,
                               std::span<const ir::Definition* const> kernel) {
  if (const std::optional<Roll>& roll = scheduled.funcs.at(func.name).roll) return roll->live;
  if (!ir::reduces_axes(func) || func.reduction->combiner.kind == ir::Combiner::Kind::last)
    return {};
  // An operand may be stored once for its mask, and once more for its layout.
  MaskFinder masks(&scheduled, 2);
  ir::Conditions all =
      live_terms(masks, inlined_values(scheduled, func), func.reduction->combiner.identity);
  std::ranges::copy(NeedFinder(scheduled, kernel, masks).needed(func), std::back_inserter(all));
  ir::Conditions live;
  std::ranges::copy_if(all, std::back_inserter(live), [&](const ir::Less& condition) {
    return is_worth_skipping(scheduled, func, condition);
  });
  if (!live.empty()) keep_checks(scheduled, func, kernel, masks, live);
  return live;
}

}  // namespace tw::sched
