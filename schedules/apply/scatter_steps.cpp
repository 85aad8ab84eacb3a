#include "schedules/apply/scatter_steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/text.h"
#include "schedules/analysis/stores.h"

namespace tw::sched {
namespace {

using Names = std::vector<std::string>;

/// The leaves that come from `axes`, in the order that visits their positions as `axes` do. Empty
/// if a fuse has changed that order.
Names leaves_in_order(const std::vector<ir::Symbol>& axes, const FuncSchedule& func) {
  Names order;
  for (const ir::Symbol& axis : axes) order.push_back(axis.name());
  for (const AxisRelation& relation : func.relations) {
    if (const auto* split = std::get_if<AxisSplit>(&relation)) {
      const auto parent = std::ranges::find(order, split->parent);
      if (parent != order.end()) order.insert(order.erase(parent), {split->outer, split->inner});
      continue;
    }
    const auto& fuse = std::get<AxisFuse>(relation);
    Names parts = fuse.parts;
    std::erase_if(parts, [&](auto& part) { return std::ranges::count(order, part) == 0; });
    if (parts.empty()) continue;
    const auto found = std::ranges::search(order, parts);
    if (found.empty()) return {};
    order.insert(order.erase(found.begin(), found.end()), fuse.fused);
  }
  return order;
}

void check_order_of(const std::string& name, const FuncSchedule& func,
                    const std::vector<ir::Symbol>& colliding) {
  const Names wanted = leaves_in_order(colliding, func);
  Names order;
  for (const Leaf& leaf : func.leaves) {
    if (std::ranges::count(wanted, leaf.name) == 0) continue;
    order.push_back(leaf.name);
    if (!leaf.parallel && leaf.vector_width == 0) continue;
    throw ScheduleError(
        fmt::format("{0}.{1}({2}): values along {2} may go to one position of {3}, so the CPU "
                    "stores them one at a time. Name another axis, or mark the scatter distinct.",
                    name, leaf.parallel ? "parallel" : "vectorize", leaf.name, func.writes_into),
        leaf.where);
  }
  if (!wanted.empty() && order == wanted) return;
  Names axes;
  for (const ir::Symbol& axis : colliding) axes.push_back(axis.name());
  throw ScheduleError(fmt::format("{}: the values for one position of {} must arrive in order. "
                                  "Keep the loops over {} in that order.",
                                  name, func.writes_into, ir::join(axes)),
                      func.where);
}

}  // namespace

void refuse_if_scatter(const Draft& draft, const Step& step, const std::string& func) {
  const ir::Definition* definition = ir::find_definition(draft.scheduled.program, func);
  if (definition == nullptr || !definition->scatter) return;
  const bool has_initial = draft.scheduled.funcs.contains(func + "_initial");
  refuse(step, fmt::format("{0} is a scatter, so it has no loops. Name {0}_writes{1}.", func,
                           has_initial ? " or " + func + "_initial" : ""));
}

void check_respects_scatters(const Draft& draft, const Step& step) {
  const auto func = draft.scheduled.funcs.find(step.func);
  if (func == draft.scheduled.funcs.end() || holds_alternative<ComputeRoot>(step.verb)) return;
  if (!holds_alternative<ReorderStorage>(step.verb)) {
    if (func->second.is_partitioned) refuse_if_scatter(draft, step, step.func);
  } else if (!func->second.writes_into.empty()) {
    refuse(step, fmt::format("{} is stored inside {}. Put this step on that Func.", step.func,
                             func->second.writes_into));
  }
}

void check_writes_keep_their_order(const Scheduled& scheduled) {
  if (scheduled.target.is_gpu()) return;
  for (const ir::Definition& func : scheduled.program.definitions) {
    const std::vector<ir::Symbol> colliding = colliding_axes(scheduled, func);
    if (colliding.empty()) continue;
    FuncSchedule loops = scheduled.funcs.at(func.name);
    // A loop that compute_with shares is parallel if its owner's is.
    for (std::size_t n = 0; loops.with && n < loops.leaves.size(); ++n) {
      const Leaf& shared = scheduled.funcs.at(loops.with->func).leaves.at(n);
      loops.leaves[n].parallel |= shared.parallel;
      if (shared.name == loops.with->axis) break;
    }
    check_order_of(func.name, loops, colliding);
  }
}

}  // namespace tw::sched
