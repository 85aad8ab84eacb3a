// Binds the autoscheduler's parts and candidates, for the benchmarks that measure them.
#include <pybind11/stl.h>

#include <bit>
#include <cstring>
#include <span>

#include "autoscheduler/cost/model.h"
#include "autoscheduler/cost/pricing.h"
#include "autoscheduler/partition/cheapest_division.h"
#include "dsl/ir/serialise.h"
#include "dsl/pipeline.h"
#include "generators/driver/choose.h"
#include "python/bindings/bindings.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::python {
namespace {

using py::literals::operator""_a;

py::list parts_of(const Pipeline& pipeline, const std::string& target_name) {
  const sched::Target target = sched::parse_target(target_name);
  const auto no_record = [](const autoscheduler::Part&) { return std::optional<double>(); };
  const autoscheduler::Division division = autoscheduler::cheapest_division(
      pipeline.program(), target, {}, no_record, autoscheduler::in_turn);
  py::list parts;
  for (const auto* some : {&division.parts, &division.rivals}) {
    for (const autoscheduler::Part& part : *some) {
      if (part.is_prepared) continue;
      py::list schedules;
      for (const auto& candidate : driver::candidates_of(part, target, 1)) {
        schedules.append(sched::to_string(candidate.steps));
      }
      parts.append(py::dict("title"_a = part.title,
                            "uses"_a = some == &division.parts ? part.uses.size() : 0,
                            "pipeline"_a = ir::serialise(part.program, ir::Locations::drop),
                            "schedules"_a = schedules));
    }
  }
  return parts;
}

py::bytes usages_of(const Pipeline& pipeline, const std::string& schedule,
                    const std::string& target) {
  const sched::Steps steps = sched::parse_sections(schedule, {}).front().steps;
  const std::vector<autoscheduler::Usage> usages = autoscheduler::usages_of(
      sched::apply(pipeline.program(), sched::parse_target(target), steps), steps);
  return {reinterpret_cast<const char*>(usages.data()), std::span(usages).size_bytes()};
}

using ConstantList = std::array<double, sizeof(autoscheduler::Constants) / sizeof(double)>;

std::vector<double> seconds_of(const std::vector<std::string>& schedules, const std::string& target,
                               double bytes_per_second, const ConstantList& table) {
  sched::Gpu gpu = sched::parse_target(target).gpu;
  gpu.bytes_per_second = bytes_per_second;
  const auto constants = std::bit_cast<autoscheduler::Constants>(table);
  std::vector<double> times;
  for (const std::string& usages : schedules) {
    double& seconds = times.emplace_back();
    for (std::size_t at = 0; at < usages.size(); at += sizeof(autoscheduler::Usage)) {
      autoscheduler::Usage usage;
      std::memcpy(&usage, &usages[at], sizeof(usage));
      seconds += autoscheduler::seconds_of(usage, gpu, constants);
    }
  }
  return times;
}

}  // namespace

void bind_costs(py::module_& module) {
  module.def(
      "_parts_of", parts_of,
      "The parts that a call runs and their close rivals, each with its candidates in order.");
  module.def("_usages", usages_of, "What each kernel of a schedule does, as opaque bytes.");
  module.def("_seconds", seconds_of, "The time of each of several usages, under other constants.");
  module.def("_pipeline_from", [](const std::string& text) {
    return Pipeline(ir::deserialise(text, "the recorded pipeline"));
  });
}

}  // namespace tw::python
