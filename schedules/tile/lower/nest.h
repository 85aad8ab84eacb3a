// A Nest describes one Func of a kernel: its loops, its tile, and its values in terms of the
// kernel's block indices, loops and tile dimensions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedules/tile/lower/contraction.h"
#include "schedules/tile/lower/iteration.h"
#include "schedules/tile/lower/scan_walk.h"

namespace tw::tile {

/// A tile of an operand that is loaded, usually into shared memory, before the Func reads it.
struct StagedOperand {
  std::string name;
  Symbols dims;
  Expr value;
  Conditions nonzero;  ///< The tile holds 0 where these conditions fail.
  /// How many of the Func's own loops enclose the load. A level of -n hoists the load out of n of
  /// the loops that enclose the Func.
  int level = 0;
  int slots = 1;
  /// True if a `stage` step asked for it, false if only tensorize needs it.
  bool requested = false;
  /// True for a factor that is loaded into registers from another staged tile.
  bool is_register_operand = false;
  bool is_packed = false;  ///< See packed_operands.h.
};

struct Nest {
  const ir::Definition* definition = nullptr;
  const sched::FuncSchedule* schedule = nullptr;
  Symbols scope;              ///< The block indices and the loop variables that enclose the Func.
  std::vector<Level> around;  ///< The loops that enclose the Func.
  Iteration iteration;
  std::vector<Index> position;  ///< The current element, in the Func's own coordinates.
  Conditions wanted;            ///< Holds where `position` is inside the Func's shape.

  /// The Func's values. They read inputs and root Funcs from buffers, and other Funcs from tiles. A
  /// tensorized Func has only its scale here, if any. Its factors are its first staged operands.
  std::vector<Expr> values;
  std::vector<StagedOperand> staged;
  std::optional<ProductRequest> product;
  Expr repair;  ///< The factor that rescales a rolling accumulator at each step. See sched::Roll.
  Conditions live;            ///< A reduction may skip the tiles on which these fail throughout.
  Conditions typically_live;  ///< `live` as it is expected to be, with no data in it.
  Expr carried;  ///< For the state of a scan: the read of its current value at `position`.
  std::optional<ScanWalk> walk;  ///< For a cumulative Func.

  std::vector<std::string> tiles;  ///< One for each tuple component. Empty for a Func at root.
  /// A tile with the previous step's running result, if some `repair` reads it.
  std::string before;
  std::vector<Index> local;  ///< The current element, in the coordinates of `tiles`.

  [[nodiscard]] const std::string& name() const { return definition->name; }
  /// The dimensions of a tensorized Func's accumulator: those of its tile, and any padding.
  [[nodiscard]] Symbols dims_of_sums() const;
  /// The innermost enclosing loop at `level`, which counts as StagedOperand::level does.
  [[nodiscard]] std::optional<Symbol> place(int level = 0) const;
};

/// The nests of a kernel's Funcs, producers first. Adds their tiles to `kernel`.
[[nodiscard]] std::vector<Nest> build_nests(const sched::Scheduled& scheduled,
                                            const std::vector<const ir::Definition*>& members,
                                            Kernel& kernel);

}  // namespace tw::tile
