#include "schedules/rewrites/rolling/totals.h"

#include <algorithm>
#include <ranges>

namespace tw::sched::rolling {
namespace {

using ir::Expr;

bool reduces_by(const ir::Program& program, const std::string& name, ir::Combiner::Kind kind) {
  const ir::Definition& func = *ir::find_definition(program, name);
  return ir::reduces_axes(func) && func.reduction->combiner.kind == kind;
}

/// If `reader` is an elementwise function of `func`, returns its value over the axes of `func`.
/// Otherwise returns null.
Expr value_over(const ir::Definition& func, const ir::Definition& reader) {
  if (!is_map(reader)) return nullptr;
  ir::Substitution theirs;
  ir::visit(reader.values[0], [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->tensor != func.name) return;
    for (std::size_t d = 0; d < func.axes.size(); ++d) {
      const std::optional<ir::Symbol> axis = read->indices[d].symbol();
      if (axis && axis->is_axis() && axis->extent() == func.axes[d].extent()) {
        theirs[axis->name()] = func.axes[d];
      }
    }
  });
  const auto is_matched = [&](const ir::Symbol& axis) {
    return axis.extent() == 1 || theirs.contains(axis.name());
  };
  return !theirs.empty() && std::ranges::all_of(reader.axes, is_matched)
             ? ir::substitute(reader.values[0], theirs)
             : nullptr;
}

}  // namespace

std::vector<ir::Read> totals_beside(const ir::Program& program, const ir::Definition& leader,
                                    const Freedom& freedom) {
  const Freedom alone{.may_join = freedom.may_join};
  const Members members = members_of(program, leader, alone);
  const std::set<std::string> peaks(std::views::keys(members).begin(),
                                    std::views::keys(members).end());
  const auto is_peak = [&](const std::string& name) {
    return reduces_by(program, name, ir::Combiner::Kind::max);
  };
  if (peaks.empty() || !std::ranges::all_of(peaks, is_peak)) return {};
  const std::set<std::string> after_peaks = with_dependents(program, peaks);
  const std::set<std::string> after_leader = with_dependents(program, {leader.name});
  const auto is_beside = [&](const std::string& name) {
    return after_peaks.contains(name) && !after_leader.contains(name);
  };
  const auto is_open = [&](const std::string& name) {
    return is_beside(name) && is_map(*ir::find_definition(program, name));
  };
  const auto is_total = [&](const std::string& name) {
    return is_beside(name) && reduces_by(program, name, ir::Combiner::Kind::sum) &&
           freedom.may_join(name) &&
           members_of(program, *ir::find_definition(program, name), alone) == members;
  };
  std::vector<ir::Read> totals;
  for (const ir::Definition& reader : program.definitions) {
    const Expr value = value_over(leader, reader);
    if (!value) continue;
    ir::visit(ir::inline_reads(program, value, is_open), [&](const Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read != nullptr && !read->fill && is_total(read->tensor)) totals.push_back(*read);
    });
  }
  return totals;
}

}  // namespace tw::sched::rolling
