// Binds the result of a build, and the weights that an imported model passes to a build.
#include <fmt/core.h>
#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "dsl/pipeline.h"
#include "generators/emulator/device.h"
#include "generators/library/save.h"
#include "python/bindings/bindings.h"
#include "python/runtime_bindings/arrays.h"
#include "runtime/call/arguments.h"
#include "runtime/plan/blob.h"

namespace tw::python {
namespace {

using library::Built;
using library::Model;
using HeldRow = std::tuple<std::vector<std::string>, bool, std::string, bool>;
using RawByName = std::function<py::tuple(const std::string&)>;

runtime::Array snapshot_from(const RawByName& raw, const runtime::Tensor& declared) {
  const py::gil_scoped_acquire gil;
  const runtime::Array array = array_from(raw(declared.name));
  if (array.type != declared.type ||
      runtime::bracketed(array.shape) != runtime::bracketed(declared.shape_text)) {
    throw BuildError(fmt::format(
        "'{}' has changed its type or shape since the model was imported. Import it again.",
        runtime::title_of(declared)));
  }
  try {
    return runtime::snapshot(array, declared.type, declared.storage_order);
  } catch (const runtime::Error& error) {
    throw BuildError(fmt::format("'{}': {}", runtime::title_of(declared), error.what()));
  }
}

Model make_model(const std::map<std::string, HeldRow>& tensors, const std::vector<HeldRow>& unused,
                 const std::string& owner, const std::vector<std::string>& forgotten,
                 const std::string& convention, const RawByName& raw) {
  Model model{.owner = owner, .forgotten = forgotten, .convention = convention};
  for (const auto& [name, row] : tensors)
    model.tensors[name] = std::make_from_tuple<Model::Tensor>(row);
  for (const HeldRow& row : unused)
    model.unused.push_back(std::make_from_tuple<Model::Tensor>(row));
  model.snapshot_of = [raw](const runtime::Tensor& tensor) { return snapshot_from(raw, tensor); };
  return model;
}

py::dict as_bytes_by_name(const std::map<std::string, std::string>& files) {
  py::dict dict;
  for (const auto& [name, content] : files) dict[py::str(name)] = py::bytes(content);
  return dict;
}

}  // namespace

// Binds _Model, an imported model's weights, and _Built, the result of a build. from_built in
// tilewright/_library/library.py turns a _Built into a tw.Library.
void bind_library(py::module_& module) {
  py::class_<Model, std::shared_ptr<Model>>(module, "_Model").def(py::init(&make_model));
  py::class_<Built>(module, "_Built")
      .def("plan", [](const Built& self) { return py::bytes(runtime::write_plan(self.plan)); })
      .def("plan_to_store",
           [](const Built& self) {
             return py::bytes(runtime::write_plan(library::without_paths(self.plan)));
           })
      .def("files", [](const Built& self) { return as_bytes_by_name(self.files); })
      .def("inputs",
           [](const Built& self) {
             return std::vector<py::bytes>(self.inputs.begin(), self.inputs.end());
           })
      .def("weights", [](Built& self) { return py::capsule(&self.weights); })
      .def("c_libraries", [](const Built& self) {
        return as_bytes_by_name([&] {
          const py::gil_scoped_release unlocked;
          return library::c_libraries(self);
        }());
      });
  module.attr("_make_emulator") = py::capsule(reinterpret_cast<void*>(&emulator::make_device));
}

}  // namespace tw::python
