// Chooses a register layout for an operation that inherits none, from its memory accesses.
#pragma once

#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Memory that an operation reads or writes, in terms of its own dimensions.
struct Traffic {
  Access access;
  Symbols dims;  ///< Those that the access runs over.
};

struct LayoutRequest {
  Symbols dims;
  std::size_t kept = 0;  ///< The first `kept` dimensions stay, and the rest are reduced.
  std::vector<Constraint> constraints;
  std::vector<Traffic> traffic;
  int threads = 0;
  bool scans = false;  ///< The dimensions that are not kept are scanned rather than reduced.
};

/// A layout that meets the schedule's constraints and otherwise coalesces the largest memory
/// access: each thread holds whole vectors, and adjacent lanes hold adjacent vectors.
[[nodiscard]] Layout default_layout(const Kernel& kernel, const LayoutRequest& request);

}  // namespace tw::tile
