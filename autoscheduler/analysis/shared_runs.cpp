#include "autoscheduler/analysis/shared_runs.h"

#include "dsl/index/analysis.h"

namespace tw::autoscheduler {

int shared_run(const ir::Index& index, const ir::Symbol& axis) {
  if (!ir::uses(index, axis.name())) return kLongestSharedRun;
  if (ir::stride_along(index, axis)) return 1;
  int run = kLongestSharedRun;
  for (; run > 1; run /= 2) {
    const ir::Symbol within = ir::Symbol::axis("$within_run", run);
    const ir::Index split = ir::substitute(index, {{axis.name(), ir::Index(axis) * run + within}});
    if (!ir::uses(split, within.name())) break;
  }
  return run;
}

}  // namespace tw::autoscheduler
