#include "python/runtime_bindings/views.h"

#include <pybind11/numpy.h>

#include "runtime/arguments.h"

namespace tw::python {
namespace {

DLDataType type_of(const py::dtype& dtype) {
  const auto bits = static_cast<std::uint8_t>(8 * dtype.itemsize());
  const bool native = dtype.byteorder() != '>' && dtype.itemsize() <= 8;
  if (native && dtype.kind() == 'b') return runtime::to_dlpack(runtime::Type::boolean);
  if (native && dtype.kind() == 'i') return {kDLInt, bits, 1};
  if (native && dtype.kind() == 'u') return {kDLUInt, bits, 1};
  if (native && dtype.kind() == 'f' && bits > 8) return {kDLFloat, bits, 1};
  if (native && dtype.attr("name").cast<std::string>() == "bfloat16") return {kDLBfloat, bits, 1};
  return {UINT8_MAX, bits, 1};  // No argument takes it, so the runtime names the argument.
}

// NumPy's own DLPack export takes neither bfloat16 nor, in its older form, read-only arrays.
DLTensor view_of(const py::array& array, std::vector<std::int64_t>& strides) {
  const py::ssize_t item_bytes = std::max<py::ssize_t>(array.itemsize(), 1);
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    strides.push_back(array.strides(axis) / item_bytes);
  }
  return {.data = const_cast<void*>(array.data()),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int>(array.ndim()),
          .dtype = type_of(array.dtype()),
          .shape = const_cast<std::int64_t*>(array.shape()),
          .strides = strides.data()};
}

// A DLManagedTensor starts with its DLTensor.
DLTensor view_of(const py::handle& capsule) {
  const void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (managed == nullptr) throw py::error_already_set();
  return *static_cast<const DLTensor*>(managed);
}

}  // namespace

Views::Views(const py::list& items)
    : tensors_(items.size()), pointers_(items.size()), strides_(items.size()) {
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const py::object item = items[i];
    if (item.is_none()) continue;
    tensors_[i] = PyCapsule_CheckExact(item.ptr()) ? view_of(py::handle(item))
                                                   : view_of(item.cast<py::array>(), strides_[i]);
    pointers_[i] = &tensors_[i];
  }
}

}  // namespace tw::python
