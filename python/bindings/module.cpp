// Defines the extension module tilewright._compiler, and translates C++ exceptions into Python's.
#include <exception>

#include "dsl/error.h"
#include "python/bindings/bindings.h"
#include "python/bindings/importing.h"

namespace tw::python {
namespace {

void raise(const char* type, const std::exception& error) {
  py::set_error(py::module_::import("tilewright.errors").attr(type), error.what());
}

// The exception types are defined in Python, so that _runtime can raise them without this module.
// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const AlgorithmError& error) {
    raise("AlgorithmError", error);
  } catch (const ScheduleError& error) {
    raise("ScheduleError", error);
  } catch (const BuildError& error) {
    raise("BuildError", error);
  } catch (const Error& error) {
    raise("Error", error);
  } catch (const ir::InternalError& error) {
    raise("InternalError", error);
  }
}

}  // namespace

PYBIND11_MODULE(_compiler, module) {
  module.doc() = "Tilewright's compiler. Its public names are those of the package tilewright.";
  py::register_local_exception_translator(translate);
  bind_dsl(module);
  bind_gradients(module);
  bind_sorting(module);
  bind_schedules(module);
  bind_recipes(module);
  bind_ops(module);
  bind_library(module);
  bind_driver(module);
  bind_costs(module);
  bind_importing(module);
  py::module_::import("tilewright._errors.mistakes").attr("make_public")(module);
  py::module_::import("tilewright._errors.advice").attr("explain_misuse")(module);
}

}  // namespace tw::python
