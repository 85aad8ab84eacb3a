#pragma once

#include <pybind11/pybind11.h>

#include <span>
#include <vector>

#include "runtime/c_types.h"

namespace tw::python {

namespace py = pybind11;

/// Python's tensors as DLTensors, valid while the list that they came from lives. Each item is a
/// NumPy array, a DLPack capsule, which is not consumed, or None.
class Views {
 public:
  explicit Views(const py::list& items);

  [[nodiscard]] std::span<const DLTensor* const> pointers() const { return pointers_; }

 private:
  std::vector<DLTensor> tensors_;
  std::vector<const DLTensor*> pointers_;
  std::vector<std::vector<std::int64_t>> strides_;
};

}  // namespace tw::python
