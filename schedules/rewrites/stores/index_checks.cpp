#include "schedules/rewrites/stores/index_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"

namespace tw::sched {
namespace {

/// An index from data must lie in 0..extent at each point of `axes` where `matters` holds.
struct Check {
  ir::Index index;
  ir::Index extent;
  ir::Conditions matters;
  std::vector<ir::Symbol> axes;
  std::string reason;
  SourceLocation where;
};

bool has_symbol(const ir::Expr& value, const ir::Symbol& axis) {
  return std::ranges::count(ir::symbols_of(value), axis.name(), &ir::Symbol::name) != 0;
}

/// `value` with a fill on every read, so that evaluating it reports nothing.
ir::Expr unchecked(const ir::Expr& value) {
  return ir::rewrite(value, [](const ir::Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill) return node;
    return ir::make_read(node->type, {read->tensor, read->component, read->indices,
                                      ir::make_constant(node->type, 0)});
  });
}

/// Simplifies `value` for the points at which some of `bounds` fail: a select on all of them takes
/// its second branch there.
ir::Expr where_outside(const ir::Expr& value, const ir::Conditions& bounds) {
  return ir::rewrite(value, [&](const ir::Expr& node) {
    const ir::Apply* select = ir::as(node, ir::Op::select);
    if (select == nullptr) return node;
    const ir::Conditions tested = ir::implied_by(select->args[0], true);
    const auto is_tested = [&](const ir::Less& it) { return std::ranges::count(tested, it) != 0; };
    return std::ranges::all_of(bounds, is_tested) ? select->args[2] : node;
  });
}

class CheckFinder {
 public:
  CheckFinder(const ir::Program& program, const std::set<std::string>& never_inlined)
      : program_(program) {
    for (const ir::InputTensor& input : program.inputs) from_inputs_.insert(input.name);
    for (const ir::Definition& func : program.definitions) {
      if (!func.reduction && !func.scatter && func.carries.empty() &&
          !never_inlined.contains(func.name) && is_from_inputs(func)) {
        from_inputs_.insert(func.name);
      }
    }
    for (const ir::Definition& func : program.definitions) look_into(func);
  }

  std::vector<Check> early;
  std::set<std::string> late;

 private:
  [[nodiscard]] bool is_from_inputs(const ir::Definition& func) const {
    return std::ranges::all_of(ir::tensors_read(func),
                               [&](const std::string& it) { return from_inputs_.contains(it); });
  }

  void look_into(const ir::Definition& func) {
    add_gathers(func, func.values, all_axes(func));
    add_gathers(func, ir::offsets_of(program_, func.name), {});
    if (!func.scatter) return;
    const ir::Scatter& scatter = *func.scatter;
    add_gathers(func, ir::expressions_of({.scatter = scatter}), scatter.axes);
    Check write{.axes = scatter.axes, .where = func.where};
    if (scatter.condition) {
      write.matters = {{0, ir::Index::opaque(ir::make_cast(Type::i32, scatter.condition))}};
    }
    add(func, {func.name, 0, scatter.positions}, write);
  }

  void add_gathers(const ir::Definition& func, const std::vector<ir::Expr>& values,
                   const std::vector<ir::Symbol>& axes) {
    for (const ir::Expr& value : values) {
      ir::visit(value, [&](const ir::Expr& node) {
        const auto* read = ir::as<ir::Read>(node);
        if (read == nullptr || read->fill) return;
        add(func, *read, {.axes = axes, .where = node->where});
      });
    }
  }

  /// Completes `check` for each index of `access` that comes from data and may be out of range.
  void add(const ir::Definition& func, const ir::Read& access, const Check& check) {
    if (std::ranges::none_of(access.indices, ir::is_data_dependent)) return;
    const std::vector<ir::Index> shape = ir::shape_of(program_, access.tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const ir::Index& index = access.indices[d];
      if (!ir::is_data_dependent(index)) continue;
      const ir::Conditions bounds = ir::unproved_bounds({index}, {shape[d]});
      if (bounds.empty()) continue;
      Check one = check;
      for (ir::Less& condition : one.matters) {
        condition.right = ir::map_opaque(
            condition.right, [&](const ir::Expr& it) { return where_outside(it, bounds); });
      }
      one.index = index;
      one.extent = shape[d];
      one.reason = fmt::format("an index into {} is out of range", name_for_users(access.tensor));
      if (!hoist(func, std::move(one))) late.insert(func.name);
    }
  }

  [[nodiscard]] std::string name_for_users(const std::string& tensor) const {
    const ir::Output* output = ir::find_output(program_, tensor);
    return output != nullptr && output->update ? output->update->input : tensor;
  }

  bool hoist(const ir::Definition& func, Check check) {
    const auto whole = [&] {
      return ir::make_masked(check.matters, ir::make_index_value(check.index),
                             ir::make_index_value(0));
    };
    if (!is_from_inputs({.values = {whole()}})) return false;
    // In an untaken branch of a select, the load of an index may itself be out of range.
    ir::visit(ir::make_index_value(check.index), [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || read->fill) return;
      for (const ir::Less& bound :
           ir::unproved_bounds(read->indices, ir::shape_of(program_, read->tensor))) {
        check.matters.push_back(bound);
      }
    });
    const ir::Expr tested = whole();
    std::erase_if(check.axes, [&](const ir::Symbol& axis) {
      if (has_symbol(tested, axis)) return false;
      if (!ir::proves({0, axis.extent()})) check.matters.push_back({0, axis.extent()});
      return true;
    });
    if (is_too_large(func, check.axes, tested)) return false;
    check.index = from_inputs_alone(check.index);
    for (auto& [left, right] : check.matters) {
      left = from_inputs_alone(left);
      right = from_inputs_alone(right);
    }
    if (!ir::unproved_bounds({check.index}, {check.extent}).empty()) early.push_back(check);
    return true;
  }

  /// Whether a check would visit far more points than its reduction, whose loop may skip most, as
  /// it does for the bags of an embedding: ids(k) is checked where start(b) <= k < end(b).
  static bool is_too_large(const ir::Definition& func, const std::vector<ir::Symbol>& axes,
                           const ir::Expr& tested) {
    const auto is_tested = [&](const ir::Symbol& axis) { return has_symbol(tested, axis); };
    if (!func.reduction || std::ranges::none_of(func.reduction->axes, is_tested)) return false;
    bool fits_one_read = axes.size() == 1;
    ir::visit(tested, [&](const ir::Expr& node) {
      fits_one_read |= ir::as<ir::Read>(node) != nullptr &&
                       std::ranges::all_of(axes, [&](auto& it) { return has_symbol(node, it); });
    });
    return !fits_one_read;
  }

  [[nodiscard]] ir::Index from_inputs_alone(const ir::Index& index) const {
    const auto always = [](const std::string&) { return true; };
    return ir::Index::opaque(
        unchecked(ir::inline_reads(program_, ir::make_index_value(index), always)));
  }

  const ir::Program& program_;
  std::set<std::string> from_inputs_;  ///< The inputs, and the Funcs that only map them.
};

/// The check as conditions on no axis, if its index is `start` plus multiples of the axes. Nothing
/// else gives conditions that fail only if the check does.
std::optional<ir::Conditions> without_axes(const ir::Program& program, const Check& check) {
  const auto is_updated = [&](const ir::Output& output) {
    return output.update &&
           !ir::reads_of(ir::make_index_value(check.index), output.update->input).empty();
  };
  if (!check.matters.empty() || std::ranges::any_of(program.outputs, is_updated)) return {};
  ir::Interval span{check.index, check.index};
  for (const ir::Symbol& axis : check.axes) {
    const std::optional<ir::Index> stride = ir::stride_along(check.index, axis);
    if (!stride || !stride->constant() || !ir::proves({0, axis.extent()})) return {};
    const bool grows = stride->constant() > 0;
    span.min = ir::substitute(span.min, {{axis.name(), grows ? 0 : axis.extent() - 1}});
    span.max = ir::substitute(span.max, {{axis.name(), grows ? axis.extent() - 1 : 0}});
  }
  return ir::Conditions{{-1, span.min}, {span.max, check.extent}};
}

ir::Index points_of(const Check& check) {
  ir::Index count = 1;
  for (const ir::Symbol& axis : check.axes) count = count * axis.extent();
  return count;
}

/// 1 if the check fails at its point number `point`, and otherwise 0.
ir::Expr failure_at(const Check& check, const ir::Symbol& point) {
  ir::Substitution at;
  ir::Index rest = point;
  for (const ir::Symbol& axis : std::views::reverse(check.axes)) {
    const ir::Index extent = ir::max(axis.extent(), 1);
    at[axis.name()] = &axis == check.axes.data() ? rest : rest % extent;
    rest = rest / extent;
  }
  ir::Conditions matters = ir::substitute(check.matters, at);
  if (const ir::Less exists{point, points_of(check)}; !ir::proves(exists))
    matters.push_back(exists);
  const ir::Index index = ir::substitute(check.index, at);
  const ir::Expr passes = ir::make_integer(Type::i32, 0);
  return ir::make_masked(
      matters,
      ir::make_masked({{-1, index}, {index, check.extent}}, passes, ir::make_integer(Type::i32, 1)),
      passes);
}

/// Adds the reduction over `checks`, and a guard for each distinct check.
void add_reduction(ir::Program& program, const std::vector<Check>& checks, IndexChecks& result,
                   StorePlan& plan) {
  ir::Index most = 1;
  for (const Check& check : checks) most = ir::max(most, points_of(check));
  const ir::Symbol point = ir::Symbol::axis(ir::unused_name(program, "point"), most);
  const auto number = [](std::size_t n) {
    return ir::make_integer(Type::i32, static_cast<std::int64_t>(n));
  };
  std::vector<ir::Expr> failures;
  std::vector<const Check*> distinct;
  ir::Expr failed = number(0);
  for (const Check& check : checks) {
    const ir::Expr failure = failure_at(check, point);
    if (std::ranges::any_of(failures, [&](auto& other) { return ir::same(other, failure); }))
      continue;
    failures.push_back(failure);
    distinct.push_back(&check);
  }
  // The first check has the highest number, since a later one may fail only because it did.
  for (std::size_t n = 0; n < failures.size(); ++n) {
    const ir::Expr own =
        ir::make_apply(Type::i32, ir::Op::mul, {failures[n], number(failures.size() - n)});
    failed = n == 0 ? own : ir::make_apply(Type::i32, ir::Op::max, {failed, own});
  }
  ir::Definition func{.name = kFailedCheck, .values = {failed}, .where = checks.front().where};
  if (most != 1) func.reduction = {{point}, ir::make_combiner(ir::Combiner::Kind::max, Type::i32)};
  const ir::Expr read = add_reserved_scalar(program, func, plan);
  for (std::size_t n = 0; n < distinct.size(); ++n) {
    const ir::Expr is_it =
        ir::make_apply(Type::boolean, ir::Op::equal, {read, number(distinct.size() - n)});
    result.guards.push_back({{ir::Index::opaque(ir::make_cast(Type::i32, is_it)), 1},
                             distinct[n]->reason,
                             distinct[n]->where});
  }
}

}  // namespace

ir::Expr add_reserved_scalar(ir::Program& program, const ir::Definition& func, StorePlan& plan) {
  if (ir::is_taken(program, func.name)) {
    throw AlgorithmError(fmt::format("the name {} is reserved.", func.name), func.where);
  }
  program.definitions.insert(program.definitions.begin(), func);
  plan.staying_at_root.insert(func.name);
  return ir::read_of(func, {});
}

IndexChecks hoist_index_checks(ir::Program& program, const std::set<std::string>& never_inlined,
                               StorePlan& plan) {
  const auto is_unguarded = [](const ir::Output& it) { return it.update && !it.update->guards; };
  if (std::ranges::none_of(program.outputs, is_unguarded)) return {};
  CheckFinder finder(program, never_inlined);
  IndexChecks result{.late = std::move(finder.late)};
  std::vector<Check> others;
  for (const Check& check : finder.early) {
    const std::optional<ir::Conditions> conditions = without_axes(program, check);
    if (!conditions) others.push_back(check);
    for (const ir::Less& condition : conditions.value_or(ir::Conditions{})) {
      if (!ir::proves(condition) &&
          std::ranges::count(result.guards, condition, &ir::Requirement::condition) == 0) {
        result.guards.push_back({condition, check.reason, check.where});
      }
    }
  }
  if (!others.empty()) add_reduction(program, others, result, plan);
  return result;
}

}  // namespace tw::sched
