// Sorts the axes and dimensions of a scatter by their roles. In
//   y(b, at(b, s, t), j) += x(b, s, t, j)
// b and j are *lanes*: each has a dimension of y to itself, so values of different lanes never
// meet. The lane b is a *batch* lane, since the positions differ along it. The other axes, s and t,
// number the *items* of a lane, and the other dimensions of y number the *places* that items can go
// to.
#pragma once

#include <optional>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched::scatters {

struct Domain {
  /// For each dimension of the Func, its lane, or nothing if the dimension numbers places.
  std::vector<std::optional<ir::Symbol>> lane_of;
  std::vector<ir::Symbol> batch;
  std::vector<ir::Symbol> item_axes;
  ir::Index items = 1;
  ir::Index places = 1;
  bool lanes_are_whole = true;  ///< Each lane runs over all of its dimension.

  /// Whether all items of a lane go to one place, whatever the data.
  [[nodiscard]] bool has_one_place(const ir::Scatter& scatter) const;
  /// Picks, from one thing for each dimension of the Func, those of the places' dimensions.
  [[nodiscard]] std::vector<ir::Index> of_places(const std::vector<ir::Index>& all) const;
};

enum class Lanes : std::uint8_t {
  whole,    ///< A lane's position must be the bare axis, with its dimension's extent.
  shifted,  ///< A lane may also cover a slice of its dimension, as t does in y(start + t, at(r)).
};
[[nodiscard]] Domain domain_of(const ir::Definition& func, Lanes lanes);

}  // namespace tw::sched::scatters
