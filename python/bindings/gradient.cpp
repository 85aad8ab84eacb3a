// Binds gradients, and the rules by which an algorithm changes its own derivative.
#include "dsl/gradient.h"

#include "autoscheduler/gradient_pair.h"
#include "python/bindings/dsl.h"

namespace tw::python {
namespace {

using py::literals::operator""_a;

/// Accepts None, a name, a tensor, a Scalar, or a list of those. An empty list is refused, since
/// C++ would take it for the default.
std::vector<std::string> to_tensor_names(py::handle given, const std::string& what) {
  std::vector<std::string> names;
  if (given.is_none()) return names;
  for (const py::object& item : items_of(given)) {
    if (py::isinstance<Scalar>(item)) {
      names.push_back(item.cast<Scalar>().to_string());
    } else if (py::isinstance<Tensor>(item)) {
      names.push_back(item.cast<Tensor>().name());
    } else if (py::isinstance<py::str>(item)) {
      names.push_back(item.cast<std::string>());
    } else {
      refuse(item, "a name or a tensor in " + what);
    }
  }
  if (names.empty() && what != "saved") refuse(given, "at least one name in " + what);
  return names;
}

template <class Item>
std::vector<Item> to_tensors(py::handle given, const std::string& wanted) {
  std::vector<Item> tensors;
  for (const py::object& item : items_of(given)) {
    if (!py::isinstance<Item>(item)) refuse(item, wanted);
    tensors.push_back(item.cast<Item>());
  }
  return tensors;
}

void give_custom_gradient(py::handle results, py::handle arguments, const py::function& backward) {
  const auto call = [&](const std::vector<Func>& given) {
    py::list funcs;
    for (const Func& func : given) funcs.append(func);
    std::vector<std::optional<Func>> gradients;
    for (const py::object& item : items_of(backward(*funcs))) {
      if (!item.is_none() && !py::isinstance<Func>(item))
        refuse(item, "a Func or None as an argument's gradient");
      gradients.push_back(item.is_none() ? std::nullopt : std::optional(item.cast<Func>()));
    }
    return gradients;
  };
  custom_gradient(to_tensors<Func>(results, "a Func as a result"),
                  to_tensors<Tensor>(arguments, "an Input or a Func as an argument"), call,
                  user_line());
}

Schedule to_saving(py::handle given) {
  if (given.is_none()) return {};
  if (py::isinstance<py::str>(given))
    return Schedule::parse(given.cast<std::string>(), user_line());
  if (!py::isinstance<Schedule>(given)) refuse(given, "a Schedule or its text");
  return given.cast<Schedule>();
}

/// The pipeline `given`, unless it was imported in a way that lost how its gradients flow.
const Pipeline& to_differentiable(py::handle given) {
  if (!py::isinstance<Pipeline>(given)) refuse(given, "a Pipeline");
  py::module_::import("tilewright._library.model").attr("require_eagers_gradient")(given);
  return given.cast<const Pipeline&>();
}

py::list names_as_list(const std::vector<std::string>& names) {
  py::list list;
  for (const std::string& name : names) list.append(name);
  return list;
}

py::dict names_as_dict(const GradientNames& names) {
  py::dict dict;
  for (const auto& [tensor, gradient] : names) dict[tensor.c_str()] = gradient;
  return dict;
}

void bind_gradient_rules(py::module_& module) {
  module.def(
      "stop_gradient", [](py::handle x) { return stop_gradient(to_operand(x)); }, "x"_a,
      "Returns x, which a gradient treats as a constant.");
  module.def(
      "differentiate_as",
      [](py::handle value, py::handle like) {
        return differentiate_as(to_operand(value), to_operand(like));
      },
      "value"_a, "like"_a, "Returns `value`, but with the derivative of `like`.");
  module.def("custom_gradient", give_custom_gradient, "results"_a, "arguments"_a, "backward"_a,
             "Gives the Funcs `results` your own gradient. `backward` takes a Func for the "
             "gradient of each result, and returns a Func or None for each of `arguments`.");
}

}  // namespace

void bind_gradients(py::module_& module) {
  bind_gradient_rules(module);
  module.def(
      "gradient",
      [](py::handle pipeline, py::handle wrt, py::handle of) {
        return gradient(to_differentiable(pipeline), to_tensor_names(wrt, "wrt"),
                        to_tensor_names(of, "of"));
      },
      "pipeline"_a, "wrt"_a = py::none(), py::kw_only(), "of"_a = py::none(),
      "Returns a pipeline that takes the pipeline's inputs and a gradient for each result in `of`, "
      "and gives the gradient of each input in `wrt`.");
  using Pair = GradientPair;
  py::class_<Pair>(module, "GradientPair",
                   "A forward and a backward pipeline that share saved tensors.")
      .def_readonly("forward", &Pair::forward)
      .def_readonly("backward", &Pair::backward)
      .def_property_readonly("saved", [](const Pair& self) { return names_as_list(self.saved); })
      .def_property_readonly("result_gradients",
                             [](const Pair& self) { return names_as_dict(self.result_gradients); })
      .def_property_readonly("gradients",
                             [](const Pair& self) { return names_as_dict(self.gradients); })
      .def_property_readonly("unreached",
                             [](const Pair& self) { return names_as_list(self.unreached); });
  module.def(
      "gradient_pair",
      [](py::handle given, py::handle wrt, py::handle of, py::handle saved, py::handle schedule) {
        const Pipeline& pipeline = to_differentiable(given);
        const auto inputs = to_tensor_names(wrt, "wrt");
        const auto results = to_tensor_names(of, "of");
        if (saved.is_none()) return gradient_pair(pipeline, inputs, results, to_saving(schedule));
        if (!schedule.is_none()) refuse(schedule, "no schedule beside saved");
        return gradient_pair(pipeline, inputs, results, to_tensor_names(saved, "saved"));
      },
      "pipeline"_a, "wrt"_a = py::none(), py::kw_only(), "of"_a = py::none(),
      "saved"_a = py::none(), "schedule"_a = py::none(),
      "Returns a forward pipeline that also gives saved Funcs, and a backward pipeline that takes "
      "them. Unless `saved` lists those Funcs, they are chosen by cost and by `schedule`.");
}

}  // namespace tw::python
