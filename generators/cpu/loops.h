#pragma once

#include <span>
#include <string>
#include <vector>

#include "generators/cpu/nest.h"
#include "generators/cpu/regions.h"

namespace tw::cpu {

struct FuncLoop {
  Loop loop;
  std::string leaf;  ///< The leaf whose site is inside this loop, if any.
  bool reduces = false;
  bool is_lane = false;    ///< The inner part of a vectorized leaf.
  bool new_total = false;  ///< From here inward, the reduction starts again from its identity.
};

struct FuncLoops {
  std::vector<FuncLoop> loops;  ///< From the outermost.
  ir::Substitution axes;        ///< Each axis of the Func and its reduction, in terms of loops.
  ir::Conditions mask;
};

/// The loops that compute `region` of a Func. They are its leaves, with two changes:
///  - A vectorized leaf is split, and its lanes become the innermost loop.
///  - A long float sum or custom reduction is cut into blocks with totals of their own, so that
///    rounding errors do not pile up.
///
/// The outermost loops take the symbols of `shared` for as long as they match.
/// Throws ScheduleError for a loop that the CPU cannot run.
[[nodiscard]] FuncLoops loops_of(const ir::Definition& definition,
                                 const sched::FuncSchedule& schedule, const Region& region,
                                 std::span<const Loop> shared);

[[nodiscard]] std::vector<Loop> plain(std::span<const FuncLoop> loops);

}  // namespace tw::cpu
