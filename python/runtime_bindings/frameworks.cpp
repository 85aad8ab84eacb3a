#include "python/runtime_bindings/frameworks.h"

#include <pybind11/numpy.h>

#include <utility>

#include "runtime/call/arguments.h"
#include "runtime/cuda/device.h"

namespace tw::python {
namespace {

using runtime::Type;
using Layout = runtime::Forecast::Layout;

py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object call(py::handle function, const auto&... arguments) {
  const std::array<PyObject*, sizeof...(arguments)> list = {arguments.ptr()...};
  return checked(PyObject_Vectorcall(function.ptr(), list.data(), list.size(), nullptr));
}

py::object interned(const char* name) { return checked(PyUnicode_InternFromString(name)); }

py::tuple as_tuple(const std::vector<std::int64_t>& numbers) {
  py::tuple tuple(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, checked(PyLong_FromLongLong(numbers[i])).release().ptr());
  }
  return tuple;
}

// Reuses the Python tuples for shapes and strides, which mostly repeat from one call to the next.
class TupleCache {
 public:
  py::tuple of(const std::vector<std::int64_t>& numbers) {
    std::size_t hash = 0;
    for (const std::int64_t number : numbers) hash = 31 * hash + static_cast<std::size_t>(number);
    auto& [key, tuple] = entries_[hash % entries_.size()];
    if (key != numbers) {
      tuple = as_tuple(numbers);
      key = numbers;
    }
    return tuple;
  }

 private:
  std::array<std::pair<std::vector<std::int64_t>, py::tuple>, 61> entries_;
};

// NumPy's own DLPack export takes neither bfloat16 nor, in its older form, read-only arrays.
class NumPy final : public Framework {
 public:
  [[nodiscard]] bool is_plain(py::handle tensor, bool written) const override {
    const auto array = py::reinterpret_borrow<py::array>(tensor);
    const bool is_aligned = (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0;
    return is_aligned && (!written || array.writeable());
  }

  void view(py::handle tensor, View& view) const override {
    if (!py::isinstance<py::array>(tensor)) throw py::type_error("expected an array");
    const auto array = py::reinterpret_borrow<py::array>(tensor);
    const py::ssize_t item_bytes = std::max<py::ssize_t>(array.itemsize(), 1);
    for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
      view.strides.at(axis) = array.strides(axis) / item_bytes;
    }
    view.tensor = {.data = const_cast<void*>(array.data()),
                   .device = {kDLCPU, 0},
                   .ndim = static_cast<int>(array.ndim()),
                   .dtype = type_of(array.dtype()),
                   .shape = const_cast<std::int64_t*>(array.shape()),
                   .strides = view.strides.data()};
  }

  [[nodiscard]] py::object empty(const Layout& layout, Type type,
                                 DLDevice /*device*/) const override {
    py::object& dtype = dtypes_.at(static_cast<std::size_t>(type));
    if (!dtype) {
      dtype =
          py::module_::import("tilewright._library.frameworks").attr("numpy_type")(name_of(type));
    }
    std::vector<py::ssize_t> strides(layout.strides.begin(), layout.strides.end());
    for (py::ssize_t& stride : strides) stride *= bytes_of(type);
    return py::array(py::reinterpret_borrow<py::dtype>(dtype), layout.shape, std::move(strides));
  }

  const py::object array_type = py::module_::import("numpy").attr("ndarray");

 private:
  static DLDataType type_of(const py::dtype& dtype) {
    const auto bits = static_cast<std::uint8_t>(8 * dtype.itemsize());
    const bool native = dtype.byteorder() != '>' && dtype.itemsize() <= 8;
    if (native && dtype.kind() == 'b') return runtime::to_dlpack(Type::boolean);
    if (native && dtype.kind() == 'i') return {kDLInt, bits, 1};
    if (native && dtype.kind() == 'u') return {kDLUInt, bits, 1};
    if (native && dtype.kind() == 'f' && bits > 8) return {kDLFloat, bits, 1};
    const auto name = dtype.attr("name").cast<std::string>();
    if (native && name == "bfloat16") return {kDLBfloat, bits, 1};
    if (name == "float8_e4m3fn") return runtime::to_dlpack(Type::f8e4m3);
    if (name == "float8_e5m2") return runtime::to_dlpack(Type::f8e5m2);
    return {UINT8_MAX, bits, 1};  // No argument takes it, so the runtime names the argument.
  }

  mutable std::array<py::object, runtime::kTypeFacts.size()> dtypes_;
};

// The layout of DLPack's DLPackExchangeAPI, which distributions' copies of dlpack.h are too old
// for.
struct Exchange {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older;
  std::array<void*, 3> for_owned_tensors;
  int (*view)(void* object, DLTensor* tensor);
  int (*current_stream)(DLDeviceType type, std::int32_t id, void** stream);
};

const Exchange* exchange_in(const py::object& capsule) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return exchange->major_version == 1 && exchange->view != nullptr ? exchange : nullptr;
}

// A function of the stable C interface that PyTorch has for AOTInductor, which is several times as
// quick as a Python method. It takes the address of an at::Tensor, that is, of a TensorImpl
// pointer.
using TensorQuery = std::int32_t (*)(void** tensor, std::int64_t* answer);

TensorQuery query_at(const py::object& address) {
  return reinterpret_cast<TensorQuery>(address.cast<std::uintptr_t>());
}

// Reads a property through its descriptor, which saves looking it up by name.
py::object property_of(py::handle object, const py::object& property) {
  return checked(Py_TYPE(property.ptr())->tp_descr_get(property.ptr(), object.ptr(), nullptr));
}

// Results do not come from the exchange's allocator. PyTorch would take those for foreign memory,
// which cannot be resized and for which record_stream does nothing.
class PyTorch final : public Framework {
 public:
  explicit PyTorch(const py::object& description)
      : tensor_type(description.attr("tensor_type")),
        parameter_type(description.attr("parameter_type")),
        description_(description),
        exchange_(exchange_in(description.attr("exchange"))),
        empty_on_cpu_(description.attr("empty_on_cpu")),
        empty_on_current_gpu_(description.attr("empty_on_current_gpu")),
        current_gpu_(description.attr("current_gpu")),
        is_grad_enabled_(description.attr("is_grad_enabled")),
        is_tracing_(description.attr("is_tracing")),
        count_modes_(description.attr("count_modes")),
        forward_mode_(description.attr("forward_mode")),
        is_neg_(tensor_type.attr("is_neg")),
        requires_grad_(tensor_type.attr("requires_grad")),
        implementation_(tensor_type.attr("_cdata")),
        storage_offset_(query_at(description.attr("storage_offset"))),
        storage_bytes_(query_at(description.attr("storage_bytes"))) {
    for (const runtime::TypeFacts& facts : runtime::kTypeFacts) {
      dtypes_.at(static_cast<std::size_t>(facts.type)) =
          description.attr("dtypes").attr("get")(facts.name);
    }
  }

  [[nodiscard]] bool may_be_recording() const override {
    const py::object level = checked(PyObject_GetAttr(forward_mode_.ptr(), current_level_.ptr()));
    return PyLong_AsLong(level.ptr()) >= 0 || call(is_tracing_).ptr() == Py_True ||
           PyLong_AsLong(call(count_modes_).ptr()) > 0;
  }

  [[nodiscard]] bool is_plain(py::handle tensor, bool /*written*/) const override {
    const auto is_true = [](const py::object& value) { return value.ptr() == Py_True; };
    if (is_true(property_of(tensor, requires_grad_)) && is_true(call(is_grad_enabled_))) {
      return false;
    }
    return !is_true(call(is_neg_, tensor));
  }

  // A wrapper of torch.func has an address but no storage. FSDP shrinks the storage of a real
  // tensor.
  [[nodiscard]] bool has_its_memory(py::handle tensor, const DLTensor& view) const override {
    void* implementation = PyLong_AsVoidPtr(property_of(tensor, implementation_).ptr());
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    if (storage_offset_(&implementation, &offset) != 0 ||
        storage_bytes_(&implementation, &bytes) != 0) {
      return false;
    }
    offset *= view.dtype.bits / 8;
    return reinterpret_cast<std::intptr_t>(runtime::address_of(view)) != offset &&
           std::cmp_less_equal(runtime::bytes_of(view), bytes - offset);
  }

  void view(py::handle tensor, View& view) const override {
    if (exchange_ == nullptr) {
      view_by_capsule(tensor, view);
    } else if (exchange_->view(tensor.ptr(), &view.tensor) != 0) {
      throw py::error_already_set();
    }
  }

  [[nodiscard]] py::object empty(const Layout& layout, Type type, DLDevice device) const override {
    const py::tuple shape = tuples_.of(layout.shape);
    const py::tuple strides = tuples_.of(layout.strides);
    const py::handle dtype = dtypes_[static_cast<std::size_t>(type)];
    if (device.device_type == kDLCPU) return call(empty_on_cpu_, shape, strides, dtype);
    static const bool kHasOneGpu = runtime::cuda_device_count() == 1;
    if (kHasOneGpu || call(current_gpu_).cast<int>() == device.device_id) {
      return call(empty_on_current_gpu_, shape, strides, dtype);
    }
    return description_.attr("empty_on")(device.device_id, shape, strides, dtype);
  }

  [[nodiscard]] runtime::Stream stream(DLDevice device) const override {
    if (device.device_type == kDLCPU) return nullptr;
    if (exchange_ == nullptr) {
      return PyLong_AsVoidPtr(description_.attr("stream")(device.device_id).ptr());
    }
    runtime::Stream stream = nullptr;
    if (exchange_->current_stream(device.device_type, device.device_id, &stream) != 0) {
      throw py::error_already_set();
    }
    return stream;
  }

  void note_written(py::handle tensor) const override { description_.attr("note_written")(tensor); }

  const py::object tensor_type;
  const py::object parameter_type;

 private:
  // A DLManagedTensor starts with its DLTensor, whose lists may die with the capsule.
  void view_by_capsule(py::handle tensor, View& view) const {
    const py::object capsule = description_.attr("to_dlpack")(tensor);
    const void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
    if (managed == nullptr) throw py::error_already_set();
    const DLTensor& exported = view.tensor = *static_cast<const DLTensor*>(managed);
    const auto rank = static_cast<std::size_t>(exported.ndim);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      view.strides.at(axis) = runtime::stride_of(exported, axis);
      view.strides.at(rank + axis) = exported.shape[axis];
    }
    view.tensor.strides = view.strides.data();
    view.tensor.shape = view.strides.data() + rank;
  }

  mutable TupleCache tuples_;
  py::object description_;
  const Exchange* exchange_;
  std::array<py::object, runtime::kTypeFacts.size()> dtypes_;
  py::object empty_on_cpu_;
  py::object empty_on_current_gpu_;
  py::object current_gpu_;
  py::object is_grad_enabled_;
  py::object is_tracing_;
  py::object count_modes_;
  py::object forward_mode_;
  py::object is_neg_;
  py::object requires_grad_;
  py::object implementation_;
  TensorQuery storage_offset_;
  TensorQuery storage_bytes_;
  py::object current_level_ = interned("_current_level");
};

// The GIL guards these two. They are never destroyed, since Python is gone when static objects are.
const NumPy* the_numpy = nullptr;
const PyTorch* the_pytorch = nullptr;

}  // namespace

const Framework& numpy() {
  if (the_numpy == nullptr) the_numpy = new NumPy;
  return *the_numpy;
}

const Framework* pytorch() { return the_pytorch; }

void use_pytorch(const py::object& description) { the_pytorch = new PyTorch(description); }

const Framework* framework_of(py::handle tensor) {
  const py::handle type = py::type::handle_of(tensor);
  if (the_pytorch != nullptr &&
      (type.is(the_pytorch->tensor_type) || type.is(the_pytorch->parameter_type))) {
    return the_pytorch;
  }
  return type.is(static_cast<const NumPy&>(numpy()).array_type) ? the_numpy : nullptr;
}

}  // namespace tw::python
