// What the GPU planner needs to know of a chain (see analysis/chains.h): which of its sums run on
// tensor cores, which operands they stage, and which axes a tile covers.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/analysis/chains.h"
#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

struct ChainKernel {
  /// A tensor that a sum reads through shared memory.
  struct Operand {
    std::string name;
    int bytes = 4;
    bool follows_links = true;
    /// Neither TMA nor cp.async can load it in the form that tensor cores need: it has a prologue,
    /// its rows are misaligned, or it is a transposed 32-bit operand.
    bool is_awkward = false;
  };
  /// A producer, or a reduction that has columns.
  struct Sum {
    std::string func;
    std::vector<Operand> operands;
    bool on_tensor_cores = false;
    Names kept;
    Axes depth;        ///< Its reducing axes.
    std::string link;  ///< The name that a producer has for the last link axis.
  };
  /// A Func in the loop, and the float32 vectors along the links that it reads, such as the row
  /// statistics of attention's dK. They are staged, since a thread has no registers to load ahead.
  struct Staged {
    std::string func;
    Names vectors;
  };

  /// One of Chain::tables.
  struct Table {
    Sum sum;
    std::string holder;  ///< The pointwise Func that reads it, whose tile stays in shared memory.
    std::int64_t entries = 0;  ///< The length of each row.
  };

  std::vector<Table> tables;
  std::vector<Sum> producers;
  std::vector<Sum> mixers;  ///< The reductions that have columns.
  /// The pointwise Funcs that several mixers need, which are computed once in each step.
  Names held;
  std::vector<Staged> staged;
  bool on_tensor_cores = false;  ///< All the sums above run on tensor cores.

  // Axes of the leader. A tile covers `rows`, which are fused, and `column`. Either may be missing.
  Axes blocks;  ///< The kept axes that have a block for each position.
  Axes rows;
  Axis column;
  Axes links;
  /// Reducing axes that stay loops around the links, such as the query heads that share a key. A
  /// mask along the links can then still skip tiles.
  Axes sweeps;
  /// If not 0, a tile has this many rows, since only they share the same keys and values. In
  /// grouped-query decoding they are the query heads of one group.
  int row_period = 0;
};

[[nodiscard]] ChainKernel kernel_of(const sched::Scheduled& scheduled, const Chain& chain);

}  // namespace tw::autoscheduler::gpu
