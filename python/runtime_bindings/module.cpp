// Defines the module tilewright._runtime, through which tilewright/_library/ uses runtime::Library.
// Its functions take a GPU by number, and the host as -1.
#include <pybind11/stl.h>

#include "python/runtime_bindings/caller.h"
#include "python/runtime_bindings/dlpack.h"
#include "python/runtime_bindings/opened.h"
#include "python/runtime_bindings/profile.h"
#include "runtime/cuda/device.h"

namespace tw::python {
namespace {

const char* python_type_of(runtime::Status status) {
  switch (status) {
    case runtime::Status::bad_argument:
    case runtime::Status::bad_index: return "ArgumentError";
    case runtime::Status::bad_library:
    case runtime::Status::no_device: return "LoadError";
    case runtime::Status::device_error:
    case runtime::Status::out_of_memory: return "DeviceError";
    default: return "InternalError";
  }
}

// A path or a damaged file can put any bytes into a text.
py::str as_text(std::string_view text) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

py::object exception_for(const runtime::Error& error) {
  const auto errors = py::module_::import("tilewright.errors");
  py::object exception = errors.attr(python_type_of(error.status()))(as_text(error.what()));
  if (error.status() == runtime::Status::bad_index) exception.attr("_is_bad_index") = true;
  return exception;
}

void raise(const py::object& exception) {
  py::set_error(py::type::handle_of(exception), exception);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const runtime::Error& error) {
    raise(exception_for(error));
  }
}

Caller::Objects items_of(const py::handle& sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

// The base class of tilewright.Library. A Python __call__ and pybind11's dispatch would each take a
// tenth of a small call's time, so an ordinary call bypasses both.
struct Callable {
  std::shared_ptr<Caller> direct;  ///< Null if every call needs Python.
  py::object unless = py::none();  ///< A call also needs Python if this function returns true.
};

py::object try_directly(py::handle self, py::handle arguments) {
  const auto& callable = self.cast<Callable&>();
  const std::shared_ptr<Caller> caller = callable.direct;
  if (!callable.unless.is_none() && py::bool_(callable.unless())) return {};
  try {
    return caller ? caller->try_call(items_of(arguments), false) : py::object();
  } catch (const runtime::Error& error) {
    raise(py::module_::import("tilewright._errors.mistakes").attr("located")(exception_for(error)));
    throw py::error_already_set();
  }
}

PyObject* call_library(PyObject* self, PyObject* arguments, PyObject* keywords) {
  try {
    if (keywords == nullptr || PyDict_GET_SIZE(keywords) == 0) {
      if (py::object result = try_directly(self, arguments)) return result.release().ptr();
    }
    return PyObject_Call(py::handle(self).attr("_call").ptr(), arguments, keywords);
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

py::tuple describe(const Caller& caller) {
  const runtime::Pipeline& pipeline = caller.pipeline();
  py::list tensors;
  py::list scalars;
  for (const runtime::Tensor& tensor : pipeline.signature.tensors) {
    tensors.append(py::make_tuple(tensor.name, runtime::name_of(tensor.role),
                                  runtime::name_of(tensor.type), tensor.storage_order, tensor.keys,
                                  runtime::is_state(tensor)));
  }
  for (const runtime::Scalar& scalar : pipeline.signature.scalars) {
    scalars.append(py::make_tuple(scalar.name, runtime::is_float(scalar.type)));
  }
  return py::make_tuple(pipeline.name, tensors, scalars, pipeline.signature.results,
                        pipeline.convention);
}

void bind_caller(py::module_& module) {
  py::class_<Caller, std::shared_ptr<Caller>>(module, "Caller")
      .def(py::init<std::shared_ptr<Keeper>, std::size_t, bool, bool>())
      .def("describe", describe)
      .def("try_call",
           [](Caller& self, const py::tuple& arguments, bool defer) -> py::object {
             const py::object result = self.try_call(items_of(arguments), defer);
             return result ? result : py::none();
           })
      .def("call", [](Caller& self, const Framework& framework, const py::tuple& arguments,
                      const py::tuple& outputs, bool defer) {
        return self.call(framework, items_of(arguments), items_of(outputs), defer);
      });
}

}  // namespace

PYBIND11_MODULE(_runtime, module) {
  module.doc() = "Runs built libraries. Use it through tilewright.Library.";
  py::register_local_exception_translator(translate);
  module.def("gpu_count", runtime::cuda_device_count);
  bind_profile(module);
  const py::class_<Framework> framework(module, "Framework");
  module.def("numpy", numpy, py::return_value_policy::reference);
  module.def("pytorch", pytorch, py::return_value_policy::reference);
  module.def("use_pytorch", use_pytorch);
  bind_dlpack(module);
  bind_opened(module);
  bind_caller(module);
  const py::custom_type_setup callable(
      [](PyHeapTypeObject* type) { type->ht_type.tp_call = call_library; });
  py::class_<Callable>(module, "Callable", callable)
      .def(py::init<>())
      .def_readwrite("_direct", &Callable::direct)
      .def_readwrite("_unless", &Callable::unless);
}

}  // namespace tw::python
