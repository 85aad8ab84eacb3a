#include "autoscheduler/analysis/factors.h"

namespace tw::autoscheduler {

std::optional<std::array<Factor, 2>> factors_in(const ir::Program& program, const Work& work) {
  const auto values = sched::summed_factors(*work.definition, work.values.front());
  if (!values) return {};
  const auto factor = [&](const ir::Expr& value) {
    return Factor{value, accesses_in(program, value)};
  };
  std::array factors = {factor(values->front()), factor(values->back())};
  for (const Axis& axis : work.axes) {
    const auto owner = axis.reduces ? std::nullopt : sched::owner_of(*values, axis.name);
    if (owner) factors.at(*owner).own.push_back(axis);
  }
  return factors;
}

}  // namespace tw::autoscheduler
