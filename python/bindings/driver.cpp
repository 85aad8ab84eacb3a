// Binds building, tuning, explaining and the command line, for tilewright._build.driver and
// tilewright._command.command_line. Paths arrive as bytes.
#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "generators/command/command_line.h"
#include "generators/driver/explain.h"
#include "generators/driver/machine.h"
#include "generators/driver/passes.h"
#include "generators/driver/requests.h"
#include "generators/driver/status_line.h"
#include "generators/tuner/tune.h"
#include "python/bindings/bindings.h"

namespace tw::python {
namespace {

using Jobs = std::vector<driver::Job>;
using Words = std::vector<std::string>;
using py::literals::operator""_a;

// Raises KeyboardInterrupt after a Ctrl-C. While C++ code runs, Python only notes the signal, and
// acts on it when PyErr_CheckSignals is called.
void raise_if_interrupted() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_jobs(py::module_& module) {
  using driver::Job;
  py::class_<Job>(module, "_Job")
      .def(py::init([](const Pipeline& pipeline, const std::shared_ptr<library::Model>& model) {
        return Job{.pipeline = pipeline, .model = model};
      }))
      .def("train", [](Job& self, const Words& wrt, const Words& of,
                       const Words& recomputed) { self.gradient = {wrt, of, recomputed, false}; })
      .def("parts",
           [](Job& self) {
             Words names;
             for (const auto& slot : driver::schedule_slots(self)) names.push_back(slot.first);
             return names;
           })
      .def("set_schedule",
           [](Job& self, std::size_t part, const Schedule& schedule) {
             *driver::schedule_slots(self).at(part).second = schedule;
           })
      .def("with_passes", driver::with_passes, py::call_guard<py::gil_scoped_release>());
  module.def("_with_gradients", [](const Words& wrt, Jobs jobs) {
    driver::request_gradients(wrt, jobs);
    return jobs;
  });
}

// Binds `setting` for one type: it gives the parameter `name`, as a value of the type of
// `otherwise`.
template <class Value>
void bind_setting(py::class_<command::PythonSource>& source) {
  source.def(
      "setting",
      [](const command::PythonSource& self, const std::string& name, const Value& otherwise) {
        return Parameters(self.setting).get(name, otherwise);
      },
      "name"_a, "otherwise"_a.noconvert());
}

void bind_sources(py::module_& module) {
  using command::PythonSource;
  py::class_<PythonSource> source(module, "_PythonSource");
  source.def_readonly("file", &PythonSource::file)
      .def_readonly("name", &PythonSource::name)
      .def_readonly("dtype", &PythonSource::dtype)
      .def_readonly("trust", &PythonSource::trust)
      .def_readonly("trains", &PythonSource::trains);
  bind_setting<Type>(source);
  bind_setting<bool>(source);
  bind_setting<std::int64_t>(source);
  bind_setting<double>(source);
  bind_setting<std::string>(source);
}

}  // namespace

void bind_driver(py::module_& module) {
  using driver::Options;
  const py::call_guard<py::gil_scoped_release> without_gil;

  bind_jobs(module);
  bind_sources(module);
  py::class_<Options>(module, "_Options")
      .def(py::init([](const Words& targets, const std::string& records, bool require_records,
                       int jobs, const Words& command, const driver::Print& note,
                       const driver::Print& warn) {
             return Options{.targets = driver::parse_targets(targets),
                            .records = records,
                            .require_records = require_records,
                            .jobs = jobs,
                            .worker = command::worker_command({command}),
                            .note = note,
                            .warn = warn};
           }),
           py::kw_only(), "targets"_a, "records"_a, "require_records"_a, "jobs"_a, "command"_a,
           "note"_a, "warn"_a);

  module.def("_build", driver::build_with_progress, without_gil);
  module.def(
      "_tune",
      [](const Jobs& jobs, const Options& options, double budget, const std::string& report,
         const tuner::Executor& executor) {
        const tuner::TuneOptions tuning{.budget = budget,
                                        .report = report,
                                        .executor = executor,
                                        .trace = options.note,
                                        .poll = raise_if_interrupted};
        return tuner::tune(jobs, options, tuning);
      },
      without_gil);
  module.def(
      "_tune_for_another",
      [](const std::string& request, int jobs, const Words& command) {
        return tuner::tune_for_another(
            request, {.jobs = jobs, .worker = command::worker_command({command})});
      },
      without_gil);
  module.def(
      "_explain",
      [](const Jobs& jobs, const Options& options, std::optional<bool> detail,
         const std::string& kernel, const std::string& after,
         bool source) { return driver::explain(jobs, options, {detail, kernel, after, source}); },
      without_gil);
  module.def("_with_status_line",
             [](const std::string& subject, const std::string& stage, const py::function& work) {
               const driver::StatusLine line(subject);
               driver::StatusLine::begin(stage);
               return work();
             });
  module.def("_targets_for", [](int capability) {
    Words names;
    for (const auto& target : driver::targets_for(capability)) names.push_back(target.name);
    return names;
  });
  module.def(
      "_command_line",
      [](const Words& words, const Words& command, const command::PythonLoader& load_python) {
        return command::run_command_line(words, {command, load_python});
      },
      without_gil);
}

}  // namespace tw::python
