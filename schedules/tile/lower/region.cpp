#include "schedules/tile/lower/region.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/tile/ir/dim_text.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/iteration.h"

namespace tw::tile {
namespace {

using Axes = std::vector<std::size_t>;

/// The dimensions of `use` that its indices along `axes` depend on.
Symbols dims_along(const Use& use, const Axes& axes) {
  Symbols dims;
  for (const Symbol& dim : use.dims) {
    const auto has_dim = [&](std::size_t axis) { return ir::uses(use.indices[axis], dim.name()); };
    if (std::ranges::any_of(axes, has_dim)) dims.push_back(dim);
  }
  return dims;
}

/// dims_along, ordered by the first of `axes` that each dimension moves. A sum of columns has its
/// dimensions in another order than a map has, but this order is the same for both.
Symbols dims_by_axis(const Use& use, const Axes& axes) {
  Symbols dims;
  for (const std::size_t axis : axes) {
    for (const Symbol& dim : dims_along(use, {axis})) {
      if (position_of(dims, dim.name()) < 0) dims.push_back(dim);
    }
  }
  return dims;
}

Index renamed(const Index& index, const Symbols& from, const Symbols& to) {
  ir::Substitution names;
  for (std::size_t n = 0; n < from.size(); ++n) names[from[n].name()] = to[n];
  return ir::substitute(index, names);
}

class Inference {
 public:
  Inference(const RegionRequest& request, Kernel& kernel) : request_(request), kernel_(kernel) {}

  Region run() {
    Axes aligned;
    for (std::size_t axis = 0; axis < request_.shape.size(); ++axis) {
      const auto follows = [&](const Use& use) { return follows_tile(use, axis); };
      if (!request_.boxed[axis] && request_.whole != axis &&
          std::ranges::all_of(request_.uses, follows) && read_alike({axis}) &&
          !moves_with_a_box(axis)) {
        aligned.push_back(axis);
      }
    }
    if (!read_alike(aligned)) aligned.clear();

    region_.axes.resize(request_.shape.size());
    align(aligned);
    for (std::size_t axis = 0; axis < request_.shape.size(); ++axis) {
      if (std::ranges::count(aligned, axis) == 0) box(axis);
    }
    return std::move(region_);
  }

 private:
  [[nodiscard]] bool varies(const Symbol& symbol) const {
    return symbol.is_axis() && position_of(request_.scope, symbol.name()) < 0;
  }

  [[nodiscard]] std::optional<ir::Interval> interval(const Index& index) const {
    if (ir::is_data_dependent(index)) return {};
    return ir::interval_of(index, [&](const Symbol& symbol) { return varies(symbol); });
  }

  /// Whether the axis can be held in the reader's coordinates: only tile dimensions move its index,
  /// and they do not overlap as in the sliding window i + r.
  [[nodiscard]] bool follows_tile(const Use& use, std::size_t axis) const {
    const Index& index = use.indices[axis];
    const std::optional<ir::Interval> span = interval(index);
    if (!span) return false;
    for (const Symbol& symbol : ir::symbols_of(index)) {
      if (varies(symbol) && position_of(use.dims, symbol.name()) < 0) return false;
    }
    const Symbols dims = dims_along(use, {axis});
    return dims.size() <= 1 || ir::range_of(span->max - span->min).max + 1 >= elements_of(dims) ||
           !ir::stride_along(index, dims.back());
  }

  /// Whether a dimension moves both this axis and one that must be a box, as j does in
  /// p(j / 16, j % 16). In the reader's coordinates, the tile would hold that box for each j.
  [[nodiscard]] bool moves_with_a_box(std::size_t axis) const {
    const Use& use = request_.uses.front();
    const std::size_t own = dims_along(use, {axis}).size();
    for (std::size_t other = 0; other < request_.shape.size(); ++other) {
      if (request_.boxed[other] &&
          dims_along(use, {axis, other}).size() < own + dims_along(use, {other}).size()) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool read_alike(const Axes& axes) const {
    const Use& first = request_.uses.front();
    const Symbols model = dims_by_axis(first, axes);
    return std::ranges::all_of(request_.uses, [&](const Use& use) {
      const Symbols dims = dims_by_axis(use, axes);
      return shape_of(dims) == shape_of(model) && std::ranges::all_of(axes, [&](std::size_t axis) {
               return renamed(use.indices[axis], dims, model) == first.indices[axis];
             });
    });
  }

  void align(const Axes& axes) {
    const Use& first = request_.uses.front();
    const Symbols model = dims_along(first, axes);
    for (const Symbol& dim : model) {
      region_.dims.push_back(
          Symbol::axis(kernel_.names.fresh(leaf_name(dim) + "@" + request_.tensor), dim.extent()));
      region_.order.push_back(position_of(dims_by_axis(first, axes), dim.name()));
    }
    for (const std::size_t axis : axes) {
      region_.axes[axis].position = renamed(first.indices[axis], model, region_.dims);
    }
    for (const Use& use : request_.uses) {
      const Symbols dims = dims_by_axis(use, axes);
      for (std::size_t d = 0; d < dims.size(); ++d)
        inherit(region_.dims[d], dims[region_.order[d]]);
    }
  }

  void inherit(const Symbol& heir, const Symbol& dim) {
    Constraint& constraint = kernel_.constraints[heir.name()];
    if (constraint.empty()) constraint = kernel_.constraints[dim.name()];
  }

  [[nodiscard]] std::optional<ir::Interval> hull(std::size_t axis) const {
    if (request_.whole == axis) return {};
    std::optional<ir::Interval> all;
    for (const Use& use : request_.uses) {
      const std::optional<ir::Interval> one = interval(use.indices[axis]);
      if (!one) return {};
      all = all ? ir::Interval{min(all->min, one->min), max(all->max, one->max)} : *one;
    }
    return all;
  }

  void box(std::size_t axis) {
    Index start;
    std::int64_t extent = std::max<std::int64_t>(ir::range_of(request_.shape[axis]).max, 1);
    if (const std::optional<ir::Interval> span = hull(axis)) {
      // The box may be up to twice as long as the axis, since its readers then need no mask.
      const std::int64_t spanned =
          std::max<std::int64_t>(ir::proved_maximum(span->max - span->min).value_or(ir::kUnbounded),
                                 0) +
          1;
      if (request_.is_costly ? spanned <= extent : spanned / 2 < extent) {
        start = span->min;
        extent = spanned;
      }
    }
    if (extent > kMaxTileExtent) {
      throw ScheduleError(
          fmt::format("a tile of {0} would have to hold dimension {1} whole, whose extent {2} can "
                      "exceed {3}.\nPlace it inside the loop that runs along that dimension, or "
                      "write {0}.compute_root().",
                      request_.tensor, axis, to_string(request_.shape[axis]), kMaxTileExtent),
          request_.where);
    }
    const Index& whole = request_.shape[axis];
    const bool is_gathered = std::ranges::any_of(request_.uses, [&](const Use& use) {
      const Index& index = use.indices[axis];
      return ir::is_data_dependent(index) && !ir::unproved_bounds({index}, {whole}).empty();
    });
    // A box of one element has no dimension, so a load from it would have no index to check.
    if (is_gathered) extent = std::max<std::int64_t>(extent, 2);
    region_.axes[axis] = {.position = start, .box_extent = static_cast<int>(extent)};
    if (extent == 1) return;
    if (is_gathered && whole != extent) region_.axes[axis].gathered_extent = whole;
    region_.axes[axis].box_dim = region_.dims.size();
    region_.dims.push_back(
        Symbol::axis(kernel_.names.fresh(fmt::format("d{}@{}", axis, request_.tensor)), extent));
  }

  const RegionRequest& request_;
  Kernel& kernel_;
  Region region_;
};

}  // namespace

bool Region::has_box() const {
  return std::ranges::any_of(axes, [](const Axis& axis) { return axis.box_dim.has_value(); });
}

std::vector<Index> Region::locate(const Use& use) const {
  Axes aligned;
  std::vector<Index> in_boxes;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].box_extent) aligned.push_back(axis);
    if (!axes[axis].box_dim) continue;
    Index index = use.indices[axis] - axes[axis].position;
    if (const auto& whole = axes[axis].gathered_extent; whole && ir::is_data_dependent(index)) {
      const Index is_beyond = min(max(index, *whole - 1), *whole) - (*whole - 1);
      index = min(index, *whole) + is_beyond * *axes[axis].box_extent;
    }
    in_boxes.push_back(index);
  }
  const Symbols own = dims_by_axis(use, aligned);
  std::vector<Index> indices;
  for (const int position : order) indices.emplace_back(own.at(position));
  return joined(indices, in_boxes);
}

Expr Region::read_from(const std::string& tile, const Expr& node, const Symbols& over) const {
  const ir::Read& read = *ir::as<ir::Read>(node);
  ir::Read held{.tensor = tile, .indices = locate({read.indices, over})};
  // A padded gather keeps its fill, since an index outside the tile would otherwise be reported.
  if (std::ranges::any_of(held.indices, ir::is_data_dependent)) held.fill = read.fill;
  return ir::make_read(node->type, std::move(held), node->where);
}

Region infer_region(const RegionRequest& request, Kernel& kernel) {
  return Inference(request, kernel).run();
}

}  // namespace tw::tile
