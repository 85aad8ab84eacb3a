#include "autoscheduler/gpu/common/rows.h"

#include <algorithm>

#include "dsl/index/analysis.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler::gpu {

Rows rows_of(const FusionGroup& kernel) {
  const Axes unshared = unshared_axes(kernel);
  Rows rows{positions(unshared), most_positions(unshared), unshared.empty() ? 0 : 1};
  for (const Member& member : kernel.members) {
    const Axes reduced = reduced_axes(member.work);
    if (spans_row(kernel, member)) {
      rows.terms += most_positions(reduced);
      continue;
    }
    if (!reduced.empty()) ++rows.passes;
    rows.length = std::max(rows.length, positions(reduced));
    rows.longest = std::max(rows.longest, most_positions(reduced));
  }
  return rows;
}

bool spans_row(const FusionGroup& kernel, const Member& member) {
  return &member != kernel.members.data() && !member.is_beside && !own_axes(kernel, member).empty();
}

bool stores_across_rows(const FusionGroup& kernel) {
  return !unshared_axes(kernel).empty() &&
         has_axis(kernel.shared, kept_axes(kernel.members.front().work).back().name);
}

std::int64_t known_factor(const Work& work, const Axis& axis) {
  const std::vector<ir::Symbol> all = sched::all_axes(*work.definition);
  const auto symbol = std::ranges::find(all, axis.name, &ir::Symbol::name);
  return axis.is_constant || symbol == all.end() ? axis.extent : ir::known_factor(symbol->extent());
}

}  // namespace tw::autoscheduler::gpu
