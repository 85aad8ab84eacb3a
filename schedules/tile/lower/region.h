// Bounds inference: which part of a tensor one tile must hold, and where its readers find it.
//
// An axis that all readers index alike is held in the readers' own coordinates: for p(128 * t + i)
// or p((128 * t + i) % 28), the tile has the dimension i, and can stay in the readers' registers.
// Any other axis is held as a box around all that is read: p(64 * t + i + r), with i < 64 and
// r < 3, takes 66 positions from 64 * t, and is read from shared memory at i + r.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// One read of the tensor, by an operation over `dims`.
struct Use {
  std::vector<Index> indices;
  Symbols dims;
};

struct RegionRequest {
  std::string tensor;
  std::vector<Index> shape;
  std::vector<Use> uses;
  Symbols scope;            ///< The block indices and loops around the tile.
  std::vector<bool> boxed;  ///< For each axis, whether it must be held as a box.
  SourceLocation where;
  std::optional<std::size_t> whole;  ///< An axis that must be held whole, whatever is read of it.
  /// Whether elements cost so much to compute that a box must not be longer than its axis.
  bool is_costly = false;
};

struct Region {
  struct Axis {
    /// The position in the tensor, in terms of `dims` and the scope. For a box, its first position.
    Index position;
    std::optional<int> box_extent;
    std::optional<std::size_t> box_dim;  ///< The box's index in `dims`. Empty if its extent is 1.
    /// The tensor's extent, if gathers read this axis and the box may be longer than the tensor.
    std::optional<Index> gathered_extent;
  };
  Symbols dims;
  std::vector<Axis> axes;
  /// For each of `dims` that is no box, its place when those are ordered by the axes that they
  /// move.
  std::vector<int> order;

  [[nodiscard]] bool has_box() const;
  /// Where one of the uses finds its element in the tile. A gather index that is outside the tensor
  /// is also outside the tile, so that the load from the tile reports it.
  [[nodiscard]] std::vector<Index> locate(const Use& use) const;
  /// Redirects `node`, a read of the tensor by an operation over `over`, to `tile`.
  [[nodiscard]] Expr read_from(const std::string& tile, const Expr& node,
                               const Symbols& over) const;
};

/// Infers the tile that covers all of `request.uses`. The tile's dimensions inherit the layout
/// constraints of the readers' dimensions. Throws ScheduleError if a box has no constant bound.
[[nodiscard]] Region infer_region(const RegionRequest& request, Kernel& kernel);

}  // namespace tw::tile
