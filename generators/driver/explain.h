// `explain`, which describes the kernels that a build would make. See docs/explain.md.
#pragma once

#include <optional>
#include <string>

#include "generators/driver/options.h"

namespace tw::driver {

/// What `explain` shows after its tables. Setting `kernel`, `after` or `source` turns `detail` on.
struct ExplainOptions {
  /// Whether to show the algorithm, the schedule, the loop nest and each distinct kernel. By
  /// default they are shown only for a pipeline with at most four distinct kernels.
  std::optional<bool> detail;
  /// Limits the detail to the kernel with this name or, if there is none, to the kernels whose
  /// names contain this text.
  std::string kernel;
  std::string after;  ///< The pass after which to show tile programs, or "lower" or "all".
  bool source = false;
};

/// Describes what a build would make, starting with a table of kernels for each target and variant.
/// Needs no GPU. Throws BuildError if `shown` names an unknown pass, or a kernel that no job has.
[[nodiscard]] std::string explain(const std::vector<Job>& jobs, const Options& options,
                                  const ExplainOptions& shown);

}  // namespace tw::driver
