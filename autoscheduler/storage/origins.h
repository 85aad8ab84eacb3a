// Classifies Funcs by what their values are made from.
#pragma once

#include <set>
#include <string>

#include "autoscheduler/analysis/graph.h"

namespace tw::autoscheduler {

struct Origins {
  std::set<std::string> from_weights;
  /// The weights of short integers or 8-bit floats, and what is computed from them.
  std::set<std::string> from_codes;
  std::set<std::string> after_arithmetic;
  /// The Funcs that depend on a reduction, other than one that only prepares weights.
  std::set<std::string> after_reduction;
  /// The butterflies on floats, and the Funcs that do nothing but map their results to floats.
  std::set<std::string> after_butterfly;
  /// The reductions that read each element of an operand once, such as a mean, and pointwise Funcs
  /// of them.
  std::set<std::string> statistics;
  /// The Funcs that broadcast a statistic, as a norm does, and pointwise Funcs of them.
  std::set<std::string> normalised;
};

[[nodiscard]] Origins origins_in(const Graph& graph, const std::set<std::string>& prepared);

}  // namespace tw::autoscheduler
