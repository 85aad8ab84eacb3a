#include "schedules/analysis/coverage.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"

namespace tw::sched {
namespace {

/// The axes that move `index` over all of `extent`: those that it merges, or the one that it
/// divides, as c / 8 does for the groups of channels c.
std::optional<std::vector<ir::Symbol>> axes_covering(const ir::Index& index,
                                                     const ir::Index& extent) {
  if (auto axes = merged_axes(index, extent)) return axes;
  const std::vector<ir::Symbol> used = ir::symbols_of(index);
  if (used.size() != 1 || !used.front().is_axis()) return {};
  const std::int64_t whole = used.front().extent().constant().value_or(0);
  const std::int64_t groups = extent.constant().value_or(0);
  const bool divides = groups > 0 && whole >= groups && whole % groups == 0 &&
                       index == ir::Index(used.front()) / (whole / groups);
  return divides ? std::optional(used) : std::nullopt;
}

/// Whether `indices` reach every element of `producer` as the axes `unused` run over their extents.
bool reaches_all(const std::vector<ir::Index>& indices, const ir::Definition& producer,
                 std::vector<ir::Symbol> unused) {
  // A reshape may spread one axis over several dimensions, so those are joined until they fit.
  ir::Index offset = 0;
  ir::Index extent = 1;
  for (std::size_t d = 0; d < indices.size(); ++d) {
    if (!ir::unproved_bounds({indices[d]}, {producer.axes[d].extent()}).empty()) return false;
    offset = offset * producer.axes[d].extent() + indices[d];
    extent = extent * producer.axes[d].extent();
    const std::optional<std::vector<ir::Symbol>> axes = axes_covering(offset, extent);
    if (!axes) continue;
    for (const ir::Symbol& axis : *axes) {
      if (std::erase(unused, axis) == 0) return false;
    }
    offset = 0;
    extent = 1;
  }
  const auto may_be_empty = [](const ir::Symbol& axis) {
    return ir::range_of(axis.extent()).min < 1;
  };
  return extent == 1 && std::ranges::none_of(unused, may_be_empty);
}

/// Whether `func` lies in a loop of a reduction or a scan, which may skip some of its iterations.
bool is_in_reducing_loop(const Scheduled& scheduled, const FuncSchedule& func) {
  if (func.placement != Placement::at) return false;
  const FuncSchedule& owner = scheduled.funcs.at(func.site.func);
  const Leaf* site = find_leaf(owner, func.site.axis);
  return site == nullptr ||
         std::any_of(owner.leaves.data(), site + 1, std::mem_fn(&Leaf::reduces)) ||
         is_in_reducing_loop(scheduled, owner);
}

}  // namespace

std::optional<std::vector<ir::Symbol>> merged_axes(const ir::Index& index,
                                                   const ir::Index& extent) {
  if (ir::is_data_dependent(index)) return std::nullopt;
  std::vector<ir::Symbol> left = ir::symbols_of(index);
  std::erase_if(left, [](const ir::Symbol& symbol) { return !symbol.is_axis(); });
  std::vector<ir::Symbol> axes;
  ir::Index stride = 1;
  ir::Index counted = 0;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(
        left, [&](const ir::Symbol& axis) { return ir::stride_along(index, axis) == stride; });
    if (next == left.end()) return std::nullopt;
    counted = counted + stride * *next;
    stride = stride * next->extent();
    axes.insert(axes.begin(), *next);
    left.erase(next);
  }
  if (counted != index || stride != extent) return std::nullopt;
  return axes;
}

bool reads_all_of(const ir::Definition& reader, const std::vector<ir::Expr>& values,
                  const ir::Definition& producer) {
  return std::ranges::any_of(values, [&](const ir::Expr& value) {
    return std::ranges::any_of(ir::reads_of(value, producer.name), [&](const ir::Expr& read) {
      return reaches_all(ir::as<ir::Read>(read)->indices, producer, all_axes(reader));
    });
  });
}

bool is_computed_whole(const Scheduled& scheduled, const std::string& func) {
  const FuncSchedule& schedule = scheduled.funcs.at(func);
  if (schedule.placement != Placement::at) return schedule.placement == Placement::root;
  if (is_in_reducing_loop(scheduled, schedule)) return false;
  const ir::Definition& producer = *ir::find_definition(scheduled.program, func);
  const std::string kernel = kernel_of(scheduled, func);
  return std::ranges::any_of(scheduled.program.definitions, [&](const ir::Definition& reader) {
    return scheduled.funcs.at(reader.name).placement != Placement::inlined &&
           kernel_of(scheduled, reader.name) == kernel &&
           reads_all_of(reader, inlined_values(scheduled, reader), producer) &&
           is_computed_whole(scheduled, reader.name);
  });
}

}  // namespace tw::sched
