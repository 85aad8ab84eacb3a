// Binds the autoscheduler's parts and candidates, for the benchmarks that measure them.
#include <pybind11/stl.h>

#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/parts.h"
#include "dsl/ir/serialise.h"
#include "dsl/pipeline.h"
#include "python/bindings/bindings.h"
#include "schedules/text/text.h"

namespace tw::python {
namespace {

using py::literals::operator""_a;

py::list parts_of(const Pipeline& pipeline, const std::string& target_name) {
  const sched::Target target = sched::parse_target(target_name);
  py::list parts;
  for (const auto& part : autoscheduler::divide(pipeline.program(), target, {}).parts) {
    if (part.is_prepared) continue;
    py::list schedules;
    for (const auto& candidate : autoscheduler::candidates(part.program, target, part.given)) {
      schedules.append(sched::to_string(candidate.steps));
    }
    parts.append(py::dict("title"_a = part.title, "uses"_a = part.uses.size(),
                          "pipeline"_a = ir::serialise(part.program, ir::Locations::drop),
                          "schedules"_a = schedules));
  }
  return parts;
}

}  // namespace

void bind_costs(py::module_& module) {
  module.def("_parts_of", parts_of,
             "The distinct parts that a call runs, each with its candidates, the best first.");
  module.def("_pipeline_from", [](const std::string& text) {
    return Pipeline(ir::deserialise(text, "the recorded pipeline"));
  });
}

}  // namespace tw::python
