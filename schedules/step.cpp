#include "schedules/step.h"

#include <algorithm>

#include "dsl/ir/text.h"

namespace tw::sched {

void add_steps(Steps& steps, const std::string& func, const std::vector<Verb>& verbs) {
  for (const Verb& verb : verbs) steps.push_back({func, verb, {}});
}

bool decides_saving(const Step& step) {
  return holds_alternative<SaveForBackward>(step.verb) || holds_alternative<Recompute>(step.verb);
}

std::string outer_of(const std::string& axis) { return axis + ".outer"; }
std::string inner_of(const std::string& axis) { return axis + ".inner"; }

std::string plain_name(std::string axis) {
  std::ranges::replace(axis, '.', '_');
  return axis;
}

std::string fused_name(const std::vector<std::string>& axes) {
  return plain_name(ir::join(axes, "_"));
}

}  // namespace tw::sched
