#pragma once

#include <vector>

#include "schedules/tile/program.h"

namespace tw::cuda {

/// Memory that an operation reads or writes, in terms of its own dimensions.
struct Traffic {
  tile::Access access;
  tile::Symbols dims;  ///< Those that the access runs over.
};

struct LayoutRequest {
  tile::Symbols dims;
  std::size_t kept = 0;  ///< The dimensions after these are reduced.
  std::vector<tile::Constraint> constraints;
  std::vector<Traffic> traffic;
  int threads = 0;
};

/// A layout that meets the constraints and otherwise suits the heaviest traffic: each thread holds
/// whole vectors, and neighbouring lanes hold neighbouring vectors.
[[nodiscard]] tile::Layout default_layout(const tile::Kernel& kernel, const LayoutRequest& request);

}  // namespace tw::cuda
