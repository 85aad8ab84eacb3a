#pragma once

#include <pybind11/pybind11.h>

namespace tw::python {

/// runtime::Safetensors, for tilewright/_safetensors.py. A tensor is (type, shape, elements).
void bind_safetensors(pybind11::module_& module);

}  // namespace tw::python
