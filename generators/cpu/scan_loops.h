// The loops of a cumulative Func on the CPU, which takes the positions of its axis one by one:
//
//   running[0] = identity
//   for t:  running[t + 1] = merge(running[t], value(t))
//   for t:  f[t] = running[t + 1]
//
// As in PyTorch, float32 values are merged in float64.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "generators/cpu/loops.h"

namespace tw::cpu {

class ScanLoops {
 public:
  /// Throws ScheduleError unless the loops visit the cumulative axis in order, on one thread.
  ScanLoops(const ir::Definition& func, const FuncLoops& loops, const SourceLocation& where);

  std::span<const FuncLoop> outer;  ///< Each of their iterations has its own running results.
  std::span<const FuncLoop> inner;  ///< The first loop along the axis, and all loops inside it.

  /// Whether the axis is vectorized. The merges still run one by one.
  [[nodiscard]] bool has_vectors_along() const;
  /// The indices of the running result that lies `offset` positions after the current one.
  [[nodiscard]] std::vector<ir::Index> indices_at(int offset) const;
  /// The array `running` above. The caller must give its last sweep the values.
  [[nodiscard]] Array running_results(const std::string& name, const Scope& scope) const;

 private:
  [[nodiscard]] bool is_along(const Loop& loop) const;
  [[nodiscard]] std::vector<Loop> across() const;

  const ir::Definition& func_;
  const FuncLoops& loops_;
  const ir::Symbol& axis_;
  const ir::Index& position_;
};

}  // namespace tw::cpu
