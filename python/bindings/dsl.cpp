// Binds tensors, pipelines, the reference interpreter and the catalogue of ops.
#include "python/bindings/dsl.h"

#include <fmt/core.h>
#include <pybind11/numpy.h>

#include <cctype>

#include "dsl/dsl.h"
#include "dsl/ir/number.h"
#include "dsl/ir/serialise.h"
#include "dsl/ir/text.h"
#include "dsl/ops/catalogue.h"
#include "dsl/reference/interpreter.h"

namespace tw::python {
namespace {

using py::literals::operator""_a;

std::vector<int> to_order(py::handle value) {
  std::vector<int> order;
  for (const py::object& item : items_of(value)) {
    if (!py::isinstance<py::int_>(item)) refuse(item, "a dimension's number in the storage order");
    order.push_back(item.cast<int>());
  }
  return order;
}

py::object read(const Tensor& tensor, py::handle indices) {
  const Element element = tensor(to_exprs(indices), user_line());
  std::vector<Expr> tuple;
  tuple.reserve(element.components());
  for (int n = 0; n < element.components(); ++n) tuple.push_back(element[n]);
  return tuple.size() == 1 ? py::cast(tuple[0]) : py::object(to_tuple(tuple));
}

template <class Class, class Base>
void bind_input(py::module_& module, const char* name, const char* doc) {
  py::class_<Class, Base>(module, name, doc)
      .def(py::init(
               [](const std::string& name, py::handle type, py::handle shape, py::handle order) {
                 return Class(name, to_type(type), to_exprs(shape), to_order(order), user_line());
               }),
           "name"_a, "type"_a, "shape"_a, py::kw_only(), "storage_order"_a = py::tuple());
}

void bind_tensors(py::module_& module) {
  py::class_<Tensor>(
      module, "Tensor",
      "A tensor that formulas can read: an Input, a Func, or a padded form of either.")
      .def("__getitem__", read)
      .def("__call__",
           [](const Tensor& self, const py::args& indices) { return read(self, indices); })
      .def("__setitem__",
           [](const Tensor& self, py::handle axes, py::handle value) {
             self(to_exprs(axes), user_line()) = to_exprs(value);
           })
      .def("__repr__",
           [](const Tensor& self) { return fmt::format("the tensor '{}'", self.name()); })
      .def_property_readonly("name", &Tensor::name)
      .def_property_readonly("type", [](const Tensor& self) { return self.type(user_line()); })
      .def_property_readonly("shape",
                             [](const Tensor& self) { return to_tuple(self.shape(user_line())); });
  bind_input<Input, Tensor>(module, "Input", "A tensor that is given with each call.");
  bind_input<Weight, Input>(
      module, "Weight",
      "An input that is set once, with set_weights or load_weights, and not passed to each call.");
  py::class_<Func, Tensor>(module, "Func",
                           "A tensor that is defined by a formula: y[i, j] = x[j, i].")
      .def(py::init([](const std::string& name, py::handle order) {
             return Func(name, to_order(order), user_line());
           }),
           "name"_a = "", py::kw_only(), "storage_order"_a = py::tuple())
      .def(
          "where",
          [](const Func& self, py::handle condition) { return self.where(to_operand(condition)); },
          "condition"_a,
          "Makes a scatter skip the values for which the condition is false: "
          "y.where(at[r] >= 0)[at[r]] += x[r].")
      .def(
          "over",
          [](const Func& self, py::handle given) {
            std::vector<Axis> axes;
            for (const py::object& item : items_of(given)) {
              if (!py::isinstance<Axis>(item)) refuse(item, "an Axis to scatter over");
              axes.push_back(item.cast<Axis>());
            }
            return self.over(axes);
          },
          "axes"_a, "Lists the Axes of a scatter, from slowest to fastest.")
      .def("distinct", &Func::distinct,
           "Promises that no two values of a scatter go to one position.")
      .def(
          "merging",
          [](const Func& self, py::handle identity, const py::function& merge) {
            return self.merging(to_operand(identity), [&](const Expr& a, const Expr& b) -> Expr {
              return to_operand(merge(a, b));
            });
          },
          "identity"_a, "merge"_a,
          "Makes a scatter merge each value into its element with merge(a, b), which must be "
          "associative and commutative.");
  py::class_<State, Func>(module, "State",
                          "The state of a scan, carried along an Axis. Define `initial`, and then "
                          "define `after` in terms of `before`. Reading the State itself gives its "
                          "value after the last step.")
      .def(py::init([](const std::string& name, py::handle along) {
             if (!py::isinstance<Axis>(along)) refuse(along, "the Axis that the State steps along");
             return State(name, along.cast<Axis>(), user_line());
           }),
           "name"_a, "along"_a)
      .def_readonly("initial", &State::initial)
      .def_readonly("before", &State::before)
      .def_readonly("after", &State::after);

  module.def(
      "pad", [](const Tensor& tensor, py::handle value) { return pad(tensor, to_operand(value)); },
      "tensor"_a, "value"_a = 0,
      "Returns the tensor padded so that a read outside its bounds gives `value`.");
  module.def("pad_edge", pad_edge, "tensor"_a,
             "Returns the tensor padded so that a read outside its bounds gives the nearest edge "
             "element.");
  module.def("pad_reflect", pad_reflect, "tensor"_a,
             "Returns the tensor padded with its mirror image about each edge.");
  const py::class_<Result> result(module, "Update", "A result that is written into an input.");
  module.def(
      "update",
      [](const Input& input, py::handle offsets, const Func& func) {
        return update(input, to_exprs(offsets), func);
      },
      "input"_a, "offsets"_a, "func"_a,
      "Returns a result for a Pipeline that writes `func` into `input` in place, starting at "
      "`offsets`.");
  module.def(
      "update", [](const Input& input, const Func& func) { return update(input, func); }, "input"_a,
      "func"_a, "With no offsets, `func` starts at the first element of `input`.");
}

Pipeline make_pipeline(const std::string& name, py::handle given, py::handle wanted) {
  std::vector<Argument> arguments;
  for (const py::object& item : items_of(given)) {
    const bool is_input = py::isinstance<Input>(item);
    if (!is_input && !py::isinstance<Scalar>(item))
      refuse(item, "an Input, a Weight or a Scalar as an argument");
    arguments.push_back(is_input ? Argument(item.cast<Input>()) : Argument(item.cast<Scalar>()));
  }
  std::vector<Result> results;
  for (const py::object& item : items_of(wanted)) {
    const bool is_func = py::isinstance<Func>(item);
    if (!is_func && !py::isinstance<Result>(item)) refuse(item, "a Func or an update as a result");
    results.push_back(is_func ? Result(item.cast<Func>()) : item.cast<Result>());
  }
  return {name, arguments, results, user_line()};
}

// Converts a Python value to a setting's text, as written on the command line. For a size, the pair
// (1, 8192) becomes the range "1..8192".
std::string to_setting(py::handle value, bool is_size) {
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>() ? "true" : "false";
  return ir::join(
      items_of(value), [](const py::object& item) { return std::string(py::str(item)); },
      is_size ? ".." : ",");
}

// Returns a SimpleNamespace with the tensor's name, type, shape and storage_order. In the shape, a
// size that is not fixed appears as the text of its formula.
py::object describe(const ir::Program& program, const std::string& tensor) {
  const ir::InputTensor* input = ir::find_input(program, tensor);
  const ir::Definition* func = ir::find_definition(program, tensor);
  py::list shape;
  for (const ir::Index& size : ir::shape_of(program, tensor)) {
    shape.append(size.constant() ? py::cast(*size.constant()) : py::cast(ir::to_string(size)));
  }
  py::list order;
  for (const int d : input != nullptr ? input->storage_order : func->storage_order) order.append(d);
  return py::module_::import("types").attr("SimpleNamespace")(
      "name"_a = tensor, "type"_a = input != nullptr ? input->type : func->values[0]->type,
      "shape"_a = py::tuple(shape), "storage_order"_a = py::tuple(order));
}

// A Pipeline's pickled state includes its __dict__, which holds an imported model's weights.
py::tuple state_of(const py::object& self) {
  return py::make_tuple(py::bytes(ir::serialise(self.cast<const Pipeline&>().annotated())),
                        self.attr("__dict__"));
}

std::pair<Pipeline, py::dict> from_state(const py::tuple& state) {
  return {Pipeline(ir::deserialise(state[0].cast<std::string>(), "the pickled pipeline")),
          state[1].attr("copy")()};
}

void bind_pipelines(py::module_& module) {
  py::class_<Pipeline>(
      module, "Pipeline",
      "A complete, checked algorithm with its arguments and results. tw.build compiles it.",
      py::dynamic_attr())
      .def(py::init(&make_pipeline), "name"_a, "arguments"_a, "results"_a)
      .def_static(
          "load", [](py::handle path) { return Pipeline::load(to_path(path)); }, "path"_a)
      .def(
          "save", [](const Pipeline& self, py::handle path) { self.save(to_path(path)); }, "path"_a)
      .def(
          "with_dims",
          [](const py::object& self, const py::kwargs& given) {
            std::map<std::string, std::string> sizes;
            for (const auto& [name, size] : given) sizes[py::str(name)] = to_setting(size, true);
            py::object sized = py::cast(self.cast<const Pipeline&>().with_dims(sizes));
            sized.attr("__dict__").attr("update")(self.attr("__dict__"));  // A model's weights.
            return sized;
          },
          "Fixes or narrows dims: with_dims(M=(1, 8192), K=768).")
      .def_property_readonly("name", &Pipeline::name)
      .def_property_readonly("inputs",
                             [](const Pipeline& self) {
                               py::list inputs;
                               for (const auto& input : self.program().inputs)
                                 inputs.append(describe(self.program(), input.name));
                               return inputs;
                             })
      .def_property_readonly(
          "outputs",
          [](const Pipeline& self) {
            py::list outputs;
            for (const auto& [func, update] : self.program().outputs) {
              outputs.append(describe(self.program(), update ? update->input : func));
            }
            return outputs;
          })
      .def("__repr__", &Pipeline::to_string)
      .def(py::pickle(&state_of, &from_state));
}

// Maps a call's arguments to the program's names. Positional arguments are the input tensors in
// order, and then the scalars.
py::dict by_name(const ir::Program& program, const py::args& positional, const py::kwargs& named) {
  std::vector<std::string> names;
  for (const auto& input : program.inputs) names.push_back(input.name);
  for (const auto& scalar : program.scalars) names.push_back(scalar.name);
  py::dict given = named.attr("copy")();
  for (std::size_t n = 0; n < std::min(names.size(), positional.size()); ++n)
    given[names[n].c_str()] = positional[n];
  const bool complete =
      std::ranges::all_of(names, [&](const std::string& name) { return given.contains(name); });
  if (complete && positional.size() + named.size() == names.size()) return given;
  throw Error(fmt::format("{} takes ({}), but got {} by position and {} by name.", program.name,
                          ir::join(names), positional.size(), named.size()));
}

// Converts a NumPy array, a PyTorch tensor or a number to a dense array of f64 or i64.
py::array widened(py::object value, const std::string& name, Type type) {
  // A PyTorch tensor. PyTorch must widen it, since NumPy has no bfloat16.
  if (py::hasattr(value, "is_floating_point")) {
    value = value.attr("detach")().attr("cpu")();
    if (value.attr("is_floating_point")().cast<bool>()) value = value.attr("double")();
  }
  py::array array = py::array::ensure(value);
  // Most floats of ml_dtypes have the kind of a structure.
  if (array && std::string(py::str(array.dtype().attr("name"))).find("float") != std::string::npos)
    array = array.attr("astype")(ir::is_float(type) ? py::dtype("f8") : array.dtype());
  const std::string_view kinds = ir::is_float(type) ? "biuf" : "biu";
  if (!array || kinds.find(array.dtype().kind()) == std::string_view::npos) {
    throw Error(fmt::format("{} must hold {}, but holds {}.", name, ir::name_of(type),
                            array ? std::string(py::str(array.dtype())) : "no numbers"));
  }
  return array.attr("astype")(ir::is_float(type) ? "float64" : "int64", "order"_a = "C");
}

ir::HostTensor to_host(const py::object& value, const std::string& name, Type type) {
  const py::array array = widened(value, name, type);
  auto tensor = ir::HostTensor::zeros(ir::is_float(type) ? f64 : i64,
                                      {array.shape(), array.shape() + array.ndim()});
  std::copy_n(static_cast<const std::byte*>(array.data()), array.nbytes(), tensor.data);
  return tensor;
}

py::array to_array(const ir::HostTensor& tensor) {
  const char kind = tensor.type == boolean ? 'b' : ir::name_of(tensor.type).front();
  return {py::dtype(fmt::format("{}{}", kind, ir::bytes_of(tensor.type))), tensor.shape,
          tensor.data};
}

py::object interpret(const ir::Program& program, const py::dict& given) {
  std::vector<ir::HostTensor> inputs;
  for (const auto& input : program.inputs)
    inputs.push_back(to_host(given[input.name.c_str()], input.name, input.type));
  ir::Scalars scalars;
  for (const auto& [name, type, where] : program.scalars) {
    const ir::HostTensor number = to_host(given[name.c_str()], name, type);
    if (number.size() != 1)
      throw Error(fmt::format("{} must be one number, not {}.", name, number.size()));
    scalars[name] = {ir::round_to(type, number.get(0)),
                     ir::wrap_to(type, ir::load_integer(number.type, number.data))};
  }
  py::list results;
  for (const ir::HostTensor& output :
       ir::interpret(program, ir::sizes_from(program, inputs), inputs, scalars)) {
    results.append(to_array(output));
  }
  return results.size() == 1 ? py::object(results[0]) : py::tuple(results);
}

py::object reference(const Pipeline& pipeline, const py::args& positional,
                     const py::kwargs& named) {
  try {
    return interpret(pipeline.program(), by_name(pipeline.program(), positional, named));
  } catch (const Error& error) {
    py::set_error(py::module_::import("tilewright.errors").attr("ArgumentError"), error.what());
    throw py::error_already_set();
  }
}

Pipeline make_op(const std::string& name, const py::dict& given) {
  ops::Settings settings;
  for (const auto& [key, value] : given) {
    const std::string setting = py::str(key);
    const bool is_size = std::isupper(static_cast<unsigned char>(setting[0])) != 0;
    settings[setting] =
        setting == "dtype" ? std::string(ir::name_of(to_type(value))) : to_setting(value, is_size);
  }
  return ops::make(name, settings);
}

}  // namespace

void bind_dsl(py::module_& module) {
  bind_exprs(module);
  bind_tensors(module);
  bind_fft(module);
  bind_pipelines(module);
  module.def("reference", reference, "pipeline"_a, py::pos_only(),
             "Runs the pipeline in the reference interpreter, which computes floats in float64. "
             "Returns NumPy arrays.");
}

// Binds the catalogue. tilewright/ops.py makes a Python function for each op from these two calls.
void bind_ops(py::module_& module) {
  module.def("_make_op", make_op);
  module.def("_op_summaries", [] {
    py::dict summaries;
    for (const std::string& name : ops::names()) summaries[name.c_str()] = ops::summary_of(name);
    return summaries;
  });
}

}  // namespace tw::python
