#include "schedules/scheduled.h"

namespace tw::sched {

std::vector<ir::Expr> inlined_values(const Scheduled& scheduled, const ir::Definition& definition) {
  const auto is_inlined = [&](const std::string& func) {
    return scheduled.funcs.at(func).placement == Placement::inlined;
  };
  std::vector<ir::Expr> values = definition.values;
  for (ir::Expr& value : values) value = ir::inline_reads(scheduled.program, value, is_inlined);
  return values;
}

}  // namespace tw::sched
