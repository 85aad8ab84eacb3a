#include "python/runtime_bindings/dlpack.h"

#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "python/runtime_bindings/frameworks.h"
#include "python/runtime_bindings/without_gil.h"
#include "runtime/cuda/device.h"
#include "runtime/dl_tensor.h"

namespace tw::python {
namespace {

using Extents = std::vector<std::int64_t>;

// The layouts of DLManagedTensor and DLManagedTensorVersioned.
struct Managed {
  static constexpr const char* kName = "dltensor";
  DLTensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

struct ManagedVersioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kIsCopied = 2;
  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(ManagedVersioned*);
  std::uint64_t flags;
  DLTensor tensor;
};

// Returns the fields of a View, without its owner. The capsule stays unused, so its own destructor
// releases the tensor.
py::tuple read_capsule(const py::capsule& capsule) {
  const std::string_view name = capsule.name() == nullptr ? "" : capsule.name();
  const auto* versioned =
      name == ManagedVersioned::kName ? capsule.get_pointer<ManagedVersioned>() : nullptr;
  if (versioned != nullptr ? versioned->major != 1 : name != Managed::kName) {
    throw py::value_error("its capsule is not one of DLPack 0 or 1");
  }
  const DLTensor& tensor =
      versioned != nullptr ? versioned->tensor : capsule.get_pointer<Managed>()->tensor;
  if (tensor.dtype.lanes != 1) throw py::value_error("its elements are vectors");
  const auto shape = runtime::shape_of(tensor);
  Extents strides(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = runtime::stride_of(tensor, axis);
  }
  const DLDevice device = runtime::canonical(tensor.device);
  const std::uint64_t flags = versioned != nullptr ? versioned->flags : 0;
  return py::make_tuple(reinterpret_cast<std::uintptr_t>(runtime::address_of(tensor)),
                        py::make_tuple(static_cast<int>(device.device_type), device.device_id),
                        py::make_tuple(tensor.dtype.code, tensor.dtype.bits),
                        py::tuple(py::cast(Extents(shape.begin(), shape.end()))),
                        py::tuple(py::cast(strides)),
                        (flags & (ManagedVersioned::kReadOnly | ManagedVersioned::kIsCopied)) == 0);
}

// Describes a Python View as a DLTensor, whose lists lie in `view`.
void describe_view(py::handle given, View& view) {
  const auto [device_type, device_id] = given.attr("device").cast<std::pair<int, int>>();
  const auto [code, bits] = given.attr("dtype").cast<std::pair<std::uint8_t, std::uint8_t>>();
  const auto shape = given.attr("shape").cast<Extents>();
  const auto strides = given.attr("strides").cast<Extents>();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    view.strides.at(axis) = strides.at(axis);
    view.strides.at(shape.size() + axis) = shape[axis];
  }
  view.tensor = {.data = PyLong_AsVoidPtr(given.attr("address").ptr()),
                 .device = {static_cast<DLDeviceType>(device_type), device_id},
                 .ndim = static_cast<int>(shape.size()),
                 .dtype = {code, bits, 1},
                 .shape = view.strides.data() + shape.size(),
                 .strides = view.strides.data()};
}

// The capsule keeps the View alive. A consumer may call the deleter on any thread.
template <class Form>
py::capsule capsule_of(const py::object& given) {
  struct Exported {
    Form managed{.tensor = {.device = {.device_type = kDLCPU}}};
    View view;
    py::object owner;
  };
  auto exported = std::make_unique<Exported>();
  describe_view(given, exported->view);
  exported->owner = given;
  exported->managed.tensor = exported->view.tensor;
  exported->managed.context = exported.get();
  exported->managed.deleter = [](Form* managed) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire gil;
    delete static_cast<Exported*>(managed->context);
  };
  const auto release_if_unused = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Form::kName) == 0) return;  // A consumer has renamed it.
    auto* managed = static_cast<Form*>(PyCapsule_GetPointer(capsule, Form::kName));
    managed->deleter(managed);
  };
  return py::capsule(&exported.release()->managed, Form::kName, +release_if_unused);
}

// Leaves allocation and streams to a DLPack object of dlpack.py.
class ThroughDLPack final : public Framework {
 public:
  explicit ThroughDLPack(py::object description) : description_(std::move(description)) {}

  [[nodiscard]] bool is_plain(py::handle /*tensor*/, bool /*written*/) const override {
    return false;
  }

  void view(py::handle tensor, View& view) const override { describe_view(tensor, view); }

  [[nodiscard]] py::object empty(const runtime::Forecast::Layout& layout, runtime::Type type,
                                 DLDevice device) const override {
    return description_.attr("empty")(
        py::tuple(py::cast(layout.shape)), py::tuple(py::cast(layout.strides)), name_of(type),
        py::make_tuple(static_cast<int>(device.device_type), device.device_id));
  }

  [[nodiscard]] runtime::Stream stream(DLDevice device) const override {
    if (device.device_type != kDLCUDA) return nullptr;
    return PyLong_AsVoidPtr(description_.attr("stream")(device.device_id).ptr());
  }

 private:
  py::object description_;
};

// Memory on a GPU. Freeing it waits for the work that may still use it.
struct GpuMemory {
  GpuMemory(int gpu, std::size_t bytes) : allocation(runtime::cuda_device(gpu).allocate(bytes)) {}
  runtime::Device::Allocation allocation;
};

// Copies in any direction, and waits for the stream. With no bytes it only waits.
void copy_and_wait(int gpu, const py::int_& stream, const py::int_& to, const py::int_& from,
                   std::size_t bytes) {
  void* const queue = PyLong_AsVoidPtr(stream.ptr());
  void* const target = PyLong_AsVoidPtr(to.ptr());
  const void* const source = PyLong_AsVoidPtr(from.ptr());
  const WithoutGil unlocked;
  runtime::Device& device = runtime::cuda_device(gpu);
  device.copy(target, source, bytes, queue);
  device.synchronize(queue);
}

}  // namespace

void bind_dlpack(py::module_& module) {
  module.def("read_capsule", read_capsule);
  module.def("capsule_of", [](const py::object& view, bool is_versioned) {
    return is_versioned ? capsule_of<ManagedVersioned>(view) : capsule_of<Managed>(view);
  });
  module.def("dlpack_types", [] {
    py::dict types;
    for (const runtime::TypeFacts& facts : runtime::kTypeFacts) {
      const DLDataType type = runtime::to_dlpack(facts.type);
      types[py::cast(facts.name)] = py::make_tuple(type.code, type.bits);
    }
    return types;
  });
  // A library remembers the framework of its latest call, so a Framework is never destroyed.
  module.def(
      "through_dlpack",
      [](const py::object& description) -> Framework* { return new ThroughDLPack(description); },
      py::return_value_policy::reference);
  py::class_<GpuMemory>(module, "GpuMemory")
      .def(py::init<int, std::size_t>())
      .def_property_readonly("address", [](const GpuMemory& self) {
        return reinterpret_cast<std::uintptr_t>(self.allocation.get());
      });
  module.def("copy_and_wait", copy_and_wait);
}

}  // namespace tw::python
