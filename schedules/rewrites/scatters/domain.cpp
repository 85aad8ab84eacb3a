#include "schedules/rewrites/scatters/domain.h"

#include <algorithm>

namespace tw::sched::scatters {
namespace {

/// The axis of a position that is that axis plus something that no axis changes.
std::optional<ir::Symbol> lone_axis(const ir::Index& position) {
  std::vector<ir::Symbol> axes = ir::symbols_of(position);
  std::erase_if(axes, [](const ir::Symbol& symbol) { return !symbol.is_axis(); });
  if (axes.size() != 1 || ir::uses(position - axes[0], axes[0].name())) return std::nullopt;
  return axes[0];
}

}  // namespace

std::vector<ir::Index> Domain::of_places(const std::vector<ir::Index>& all) const {
  std::vector<ir::Index> picked;
  for (std::size_t d = 0; d < all.size(); ++d) {
    if (!lane_of[d]) picked.push_back(all[d]);
  }
  return picked;
}

bool Domain::has_one_place(const ir::Scatter& scatter) const {
  return places == 1 && std::ranges::none_of(of_places(scatter.positions), ir::is_data_dependent);
}

Domain domain_of(const ir::Definition& func, Lanes lanes) {
  const ir::Scatter& scatter = *func.scatter;
  Domain domain;
  const auto is_lane = [&](const ir::Symbol& axis) {
    return std::ranges::any_of(
        domain.lane_of, [&](const auto& lane) { return lane && lane->name() == axis.name(); });
  };
  for (std::size_t d = 0; d < func.axes.size(); ++d) {
    const ir::Index& position = scatter.positions[d];
    const std::optional<ir::Symbol> axis = lone_axis(position);
    const bool is_whole = axis && position == *axis && axis->extent() == func.axes[d].extent();
    const bool counts = axis && !is_lane(*axis) && (is_whole || lanes == Lanes::shifted);
    domain.lane_of.push_back(counts ? axis : std::nullopt);
    domain.lanes_are_whole = domain.lanes_are_whole && (is_whole || !counts);
    if (!counts) domain.places = domain.places * func.axes[d].extent();
  }
  std::vector<ir::Index> deciding = domain.of_places(scatter.positions);
  if (scatter.condition) {
    for (const ir::Symbol& symbol : ir::symbols_of(scatter.condition))
      deciding.emplace_back(symbol);
  }
  for (const ir::Symbol& axis : scatter.axes) {
    const auto varies = [&](const ir::Index& index) { return ir::uses(index, axis.name()); };
    if (!is_lane(axis)) {
      domain.item_axes.push_back(axis);
      domain.items = domain.items * axis.extent();
    } else if (std::ranges::any_of(deciding, varies)) {
      domain.batch.push_back(axis);
    }
  }
  return domain;
}

}  // namespace tw::sched::scatters
