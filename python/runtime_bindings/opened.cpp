#include "python/runtime_bindings/opened.h"

#include <pybind11/stl.h>

#include "python/runtime_bindings/arrays.h"
#include "python/runtime_bindings/keeper.h"
#include "python/runtime_bindings/without_gil.h"
#include "runtime/folder/library_folder.h"
#include "runtime/plan/blob.h"
#include "runtime/weights/checkpoint.h"

namespace tw::python {
namespace {

using Kind = runtime::Target::Kind;
using Which = std::optional<std::size_t>;

struct Opened {
  Opened(runtime::Plan plan, std::vector<runtime::Weights> weights, const std::string& target) {
    runtime::LoadOptions options{.target = target};
    // The emulator is part of the compiler, which is loaded only if an emulated target is run.
    for (const runtime::Target& each : plan.targets) {
      if (each.kind != Kind::emulated || !(target.empty() || target == each.name)) continue;
      const py::capsule maker = py::module_::import("tilewright._compiler").attr("_make_emulator");
      options.make_emulator = reinterpret_cast<runtime::MakeEmulator>(maker.get_pointer());
    }
    library = std::make_shared<runtime::Library>(std::move(plan), std::move(options));
    for (runtime::Weights& each : weights) {
      keepers.push_back(std::make_shared<Keeper>(library, keepers.size(), std::move(each)));
    }
  }

  std::shared_ptr<runtime::Library> library;
  std::vector<std::shared_ptr<Keeper>> keepers;  ///< One for each module.
};

// `weights` is a capsule from the compiler's _Built. The weights are moved out of it.
Opened open_built(const py::bytes& plan, const py::capsule& weights) {
  return {runtime::read_plan(std::string_view(plan), "the new library"),
          std::move(*weights.get_pointer<std::vector<runtime::Weights>>()), ""};
}

// Returns the library, the bytes of its plan, and its other files by name.
py::tuple open_saved(const std::string& path, const std::string& target) {
  runtime::Plan plan;
  runtime::LibraryFiles saved = [&] {
    const WithoutGil unlocked;
    return runtime::load_library(path, plan);
  }();
  py::dict files;
  for (const auto& [name, content] : saved.files) files[py::bytes(name)] = py::bytes(content);
  return py::make_tuple(Opened(std::move(plan), std::move(saved.weights), target),
                        py::bytes(saved.plan), files);
}

void save_opened(const Opened& opened, const std::string& folder, std::string plan,
                 std::map<std::string, std::string> files, const std::vector<std::string>& inputs) {
  runtime::LibraryFiles library{std::move(plan), std::move(files)};
  for (const auto& keeper : opened.keepers) library.weights.push_back(keeper->weights_and_state());
  const WithoutGil unlocked;
  runtime::save_library(folder, library, inputs);
}

py::list targets_of(const Opened& opened) {
  py::list targets;
  for (const runtime::Target& target : opened.library->plan().targets) {
    const bool is_on_host = target.kind == Kind::cpu || target.kind == Kind::emulated;
    targets.append(py::make_tuple(target.name, is_on_host));
  }
  return targets;
}

py::list pipelines_of(const Opened& opened) {
  py::list names;
  for (const runtime::Pipeline& each : opened.library->plan().pipelines) names.append(each.name);
  return names;
}

// Returns the fields of each runtime::Derivative, with a list of pairs for each list of links.
py::list derivatives_of(const Opened& opened) {
  const auto pairs = [](const std::vector<runtime::Derivative::Link>& links) {
    py::list list;
    for (const auto& [from, to] : links) list.append(py::make_tuple(from, to));
    return list;
  };
  py::list derivatives;
  for (const runtime::Derivative& each : opened.library->plan().derivatives) {
    derivatives.append(py::make_tuple(each.name, each.forward(), each.backward(), each.saved,
                                      pairs(each.seeds), pairs(each.gradients), pairs(each.flows)));
  }
  return derivatives;
}

// `raw(i)` returns the tensor of key i. It is called only for the tensors that are needed, one at a
// time.
void set_from_mapping(Keeper& keeper, const std::vector<std::string>& keys, const py::function& raw,
                      Which pipeline, bool strict) {
  runtime::Checkpoint checkpoint;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    checkpoint.tensors[keys[i]] = [&raw, i] { return array_from(raw(i)); };
  }
  keeper.set_weights(checkpoint, pipeline, strict);
}

// The shape and the row-major elements of a weight, or None if it has no value yet.
py::object weight_of(const Keeper& keeper, std::size_t pipeline, std::uint32_t tensor) {
  const std::size_t place = keeper.module().pipelines.at(pipeline).at(tensor);
  const auto found = keeper.weights().values.find(place);
  const std::optional<runtime::Array> value = found == keeper.weights().values.end()
                                                  ? keeper.module().held[place].initial()
                                                  : found->second;
  if (!value) return py::none();
  const runtime::Array dense = runtime::densified(*value, runtime::row_major(value->shape.size()));
  return py::make_tuple(dense.shape, py::bytes(dense.elements()));
}

}  // namespace

void bind_opened(py::module_& module) {
  py::class_<Keeper, std::shared_ptr<Keeper>>(module, "Keeper")
      .def_property_readonly("takes_files",
                             [](const Keeper& self) { return self.module().takes_files(); })
      .def_property_readonly("version", &Keeper::version)
      .def("set_weights", set_from_mapping)
      .def("load_weights",
           [](Keeper& self, const std::string& path, Which pipeline, bool strict) {
             self.set_weights(runtime::open_checkpoint(path, self.module().name()), pipeline,
                              strict);
           })
      .def("weight", weight_of)
      .def("reset_state", &Keeper::reset_state)
      .def("check", &Keeper::check);
  py::class_<Opened>(module, "Library")
      .def_static("from_built", open_built)
      .def_static("load", open_saved)
      .def("save", save_opened)
      .def_property_readonly("name", [](const Opened& self) { return self.library->plan().name; })
      .def_property_readonly("targets", targets_of)
      .def_property_readonly("derivatives", derivatives_of)
      .def_property_readonly("pipelines", pipelines_of)
      .def("keeper_of",
           [](const Opened& self, std::size_t pipeline) {
             return self.keepers.at(runtime::module_of(self.library->modules(), pipeline).position);
           })
      .def("target_on",
           [](Opened& self, int gpu) {
             return self.library->target(gpu < 0 ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, gpu});
           })
      .def("launches", [](const Opened& self, std::size_t pipeline, std::size_t target) {
        return runtime::typical_launches(self.library->plan(), pipeline, target);
      });
}

}  // namespace tw::python
