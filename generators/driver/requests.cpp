#include "generators/driver/requests.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/program.h"
#include "generators/driver/passes.h"
#include "runtime/plan/plan.h"
#include "schedules/text/spelling.h"

namespace tw::driver {
namespace {

// The names of a pipeline's arguments that have a float type.
std::vector<std::string> float_arguments(const ir::Program& program) {
  std::vector<std::string> names;
  for (const ir::InputTensor& input : program.inputs) {
    if (ir::is_float(input.type)) names.push_back(input.name);
  }
  for (const ir::ScalarParameter& scalar : program.scalars) {
    if (ir::is_float(scalar.type)) names.push_back(scalar.name);
  }
  return names;
}

void request_by_name(const std::vector<std::string>& names, std::vector<Job>& jobs) {
  std::vector<std::string> known;
  for (Job& job : jobs) {
    const std::vector<std::string> own = float_arguments(job.pipeline.program());
    known.insert(known.end(), own.begin(), own.end());
    std::vector<std::string> wrt;
    std::ranges::copy_if(names, std::back_inserter(wrt), [&](const std::string& name) {
      return std::ranges::count(own, name) > 0 && std::ranges::count(wrt, name) == 0;
    });
    if (wrt.empty()) continue;
    if (!job.gradient) job.gradient.emplace();
    job.gradient->wrt = std::move(wrt);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    throw BuildError(fmt::format("no pipeline has a float argument '{}' to differentiate. {}", name,
                                 sched::suggest(name, known, "arguments")));
  }
}

}  // namespace

void request_gradients(const std::vector<std::string>& wrt, std::vector<Job>& jobs) {
  if (!wrt.empty()) {
    request_by_name(wrt, jobs);
    return;
  }
  for (Job& job : jobs) {
    if (!job.gradient && !differentiable_inputs(job).empty()) job.gradient.emplace();
  }
  if (std::ranges::none_of(jobs, [](const Job& job) { return job.gradient.has_value(); })) {
    throw BuildError("there is no gradient to add: no result depends differentiably on an input.");
  }
}

std::vector<ScheduleSlot> schedule_slots(Job& job) {
  const runtime::Derivative names{job.pipeline.name()};
  std::vector<ScheduleSlot> slots;
  if (!job.gradient || job.gradient->keeps_pipeline) slots.emplace_back(names.name, &job.schedule);
  if (job.gradient) {
    slots.emplace_back(names.forward(), &job.gradient->forward);
    slots.emplace_back(names.backward(), &job.gradient->backward);
  }
  return slots;
}

}  // namespace tw::driver
