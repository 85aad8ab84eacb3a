#include <pybind11/stl.h>

#include "generators/emulator/device.h"
#include "generators/library/save.h"
#include "python/bindings/bindings.h"
#include "runtime/blob.h"

namespace tw::python {

// tilewright._library.from_built makes a Library of a _Built.
void bind_library(py::module_& module) {
  using library::Built;
  py::class_<Built>(module, "_Built")
      .def_property_readonly(
          "plan", [](const Built& self) { return py::bytes(runtime::write_plan(self.plan)); })
      .def_readonly("files", &Built::files)
      .def_property_readonly("has_native_target", library::has_native_target)
      .def(
          "save_c_libraries",
          [](const Built& self, const std::string& folder) {
            library::save_c_libraries(self, folder);
          },
          py::call_guard<py::gil_scoped_release>());
  module.attr("_make_emulator") = py::capsule(reinterpret_cast<void*>(&emulator::make_device));
}

}  // namespace tw::python
