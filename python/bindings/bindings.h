// One registration function for each area of tilewright._compiler.
#pragma once

#include <pybind11/pybind11.h>

namespace tw::python {

namespace py = pybind11;

void bind_dsl(py::module_& module);
void bind_gradients(py::module_& module);
void bind_sorting(py::module_& module);
void bind_ops(py::module_& module);
void bind_schedules(py::module_& module);
void bind_recipes(py::module_& module);
void bind_library(py::module_& module);
void bind_driver(py::module_& module);
void bind_costs(py::module_& module);

}  // namespace tw::python
