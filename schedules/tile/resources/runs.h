// Loads for elements that a thread needs more than once, or that do not line up with its vectors.
//
// A thread with 8 results of a window of 3 needs x(q + s - 1) for q < 8 and s < 3: 24 registers,
// but only the 10 elements from -1 to 8. If rows are aligned, three loads fetch them: one element,
// a vector of 8, and one element. Each such load is a run. Runs also serve strided reads,
// elements that several results share, and rows that start between two vectors.
#pragma once

#include <optional>
#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Adjacent elements of a buffer or a shared tile that one aligned vector load fetches.
struct Run {
  ir::Index offset;
  ir::Conditions mask;  ///< Each condition has the form -1 < margin.
  int width = 1;
  int place = 0;  ///< The index of the run's first element among all loaded elements.
};

struct Runs {
  std::vector<Run> runs;
  int elements = 0;
  std::vector<int> places;  ///< For each register of the tile, the index of its loaded element.
};

/// Covers with runs the elements that `copy` loads in a thread whose first element is at `origin`.
/// Returns nothing unless that saves at least a quarter of the `plain_loads` instructions.
[[nodiscard]] std::optional<Runs> runs_for(const Kernel& kernel, const Copy& copy,
                                           const std::vector<ir::Index>& origin, int plain_loads);

}  // namespace tw::tile
