// Reads and makes DLPack's capsules, for tensors of any framework but NumPy and PyTorch.
// _library/dlpack.py follows the protocol, and describes each tensor as a `View`.
#pragma once

#include <pybind11/pybind11.h>

namespace tw::python {

void bind_dlpack(pybind11::module_& module);

}  // namespace tw::python
