// Binds types, expressions, elementwise maths and reductions.
#include <fmt/core.h>

#include <algorithm>

#include "dsl/dsl.h"
#include "python/bindings/dsl.h"
#include "python/bindings/importing.h"

namespace tw::python {
namespace {

using py::literals::operator""_a;
using Unary = Expr (*)(const Operand&);
using Binary = Expr (*)(const Operand&, const Operand&);
using Ternary = Expr (*)(const Operand&, const Operand&, const Operand&);
using Reduction = Expr (*)(const Axes&, const Operand&);
template <class Function>
using Table = std::initializer_list<std::pair<const char*, Function>>;

auto wrap(Unary function) {
  return [function](py::handle x) { return function(to_operand(x)); };
}

auto wrap(Binary function, bool reflected = false) {
  return [=](py::handle a, py::handle b) {
    return function(to_operand(reflected ? b : a), to_operand(reflected ? a : b));
  };
}

auto wrap(Ternary function) {
  return [function](py::handle a, py::handle b, py::handle c) {
    return function(to_operand(a), to_operand(b), to_operand(c));
  };
}

Axes to_axes(py::handle value) {
  Axes axes = std::vector<Axis>();
  for (const py::object& item : items_of(value)) {
    if (!py::isinstance<Axis>(item) && !py::isinstance<Axes>(item))
      refuse(item, "an Axis to reduce over (tw.minimum and tw.maximum take two values)");
    axes = {axes, py::isinstance<Axis>(item) ? Axes(item.cast<Axis>()) : item.cast<Axes>()};
  }
  return axes;
}

void bind_types(py::module_& module) {
  py::enum_<Type> types(module, "Type", "An element type.");
  for (const ir::TypeFacts& facts : ir::all_types()) {
    types.value(facts.type == boolean ? "boolean" : std::string(facts.name).c_str(), facts.type);
  }
  types.export_values();
  types.attr("__repr__") =
      py::cpp_function([](py::handle self) { return py::str("tw.{}").format(self.attr("name")); },
                       py::is_method(types));
}

void bind_operators(py::class_<Expr>& expr) {
  for (const auto& [name, function] :
       Table<Binary>{{"add", operator+}, {"sub", operator-}, {"mul", operator*}, {"truediv", true_div},
                     {"floordiv", floor_div}, {"mod", operator%}, {"pow", pow}, {"and", operator&},
                     {"or", operator|}, {"xor", operator^}, {"lshift", operator<< },
                     {"rshift", operator>> }}) {
    expr.def(fmt::format("__{}__", name).c_str(), wrap(function));
    expr.def(fmt::format("__r{}__", name).c_str(), wrap(function, true));
  }
  expr.def("__hash__", [](const Expr& self) { return std::hash<const void*>{}(&self.value()); });
  for (const auto& [name, function] :
       Table<Binary>{{"__lt__", operator< }, {"__le__", operator<= }, {"__gt__", operator> },
                     {"__ge__", operator>= }, {"__eq__", operator== }, {"__ne__", operator!= }}) {
    expr.def(name, wrap(function));
  }
  for (const auto& [name, function] : Table<Unary>{{"__neg__", operator-}, {"__invert__", operator~}, {"__abs__", abs}}) {
    expr.def(name, wrap(function));
  }
  expr.def("__pos__", [](const Expr& self) { return self; });
  expr.def("__bool__", [](const Expr& self) -> bool {
    throw AlgorithmError(
        fmt::format("{} is not known until the kernel runs, so Python cannot branch on it. "
                    "Use tw.select, tw.maximum, & and |.",
                    self.to_string()),
        user_line());
  });
}

std::optional<std::int64_t> optional_integer(py::handle value) {
  if (value.is_none()) return std::nullopt;
  if (PyIndex_Check(value.ptr()) == 0) refuse(value, "an integer");
  return value.cast<std::int64_t>();
}

void bind_named_numbers(py::module_& module) {
  py::class_<Dim, Expr>(module, "Dim", "A size that each call takes from the shapes of its inputs.")
      .def(py::init([](const std::string& name, py::handle min, py::handle max,
                       py::handle multiple_of, py::handle typical) {
             return Dim(name,
                        {optional_integer(min).value_or(0), optional_integer(max),
                         optional_integer(multiple_of).value_or(1), optional_integer(typical)},
                        user_line());
           }),
           "name"_a, "min"_a = 0, "max"_a = py::none(), py::kw_only(), "multiple_of"_a = 1,
           "typical"_a = py::none());
  const auto where = [](py::handle self, py::handle condition) {
    return to_axes(self).where(to_operand(condition));
  };
  const char* where_doc = "For a reduction: only the positions at which the condition holds.";
  py::class_<Axes>(module, "Axes", "The part of an Axis that `between` or `where` has chosen.")
      .def("where", where, "condition"_a, where_doc);
  py::class_<Axis, Expr>(module, "Axis", "An index variable that runs from 0 to extent - 1.")
      .def(py::init([](const std::string& name, py::handle extent) {
             return Axis(name, to_operand(extent));
           }),
           "name"_a, "extent"_a)
      .def_property_readonly("name", &Axis::name)
      .def_property_readonly("extent", &Axis::extent)
      .def(
          "between",
          [](const Axis& self, py::handle start, py::handle end) {
            return self.between(to_operand(start), to_operand(end));
          },
          "start"_a, "end"_a,
          "For a reduction: only the positions from start up to, but not including, end.")
      .def("where", where, "condition"_a, where_doc);
  py::class_<Scalar, Expr>(module, "Scalar", "A number that is given with each call.")
      .def(py::init([](const std::string& name, py::handle type) {
             return Scalar(name, to_type(type), user_line());
           }),
           "name"_a, "type"_a);
}

void bind_maths(py::module_& module) {
  for (const auto& [name, function] :
       Table<Unary>{{"abs", abs},     {"floor", floor}, {"ceil", ceil},   {"round", round},
                    {"trunc", trunc}, {"sqrt", sqrt},   {"rsqrt", rsqrt}, {"exp", exp},
                    {"exp2", exp2},   {"expm1", expm1}, {"log", log},     {"log2", log2},
                    {"log1p", log1p}, {"sin", sin},     {"cos", cos},     {"tanh", tanh},
                    {"erf", erf},     {"isnan", isnan}, {"relu", relu},   {"sigmoid", sigmoid},
                    {"silu", silu},   {"gelu", gelu}}) {
    module.def(name, wrap(function), "x"_a, "Elementwise, as in PyTorch.");
  }
  for (const auto& [name, function] : Table<Binary>{{"minimum", minimum},
                                                    {"maximum", maximum},
                                                    {"pow", pow},
                                                    {"atan2", atan2},
                                                    {"true_div", true_div},
                                                    {"floor_div", floor_div},
                                                    {"trunc_div", trunc_div},
                                                    {"fmod", fmod}}) {
    module.def(name, wrap(function), "a"_a, "b"_a, "Elementwise, as in PyTorch.");
  }
  module.def("clamp", wrap(clamp), "x"_a, "low"_a, "high"_a, "minimum(maximum(x, low), high)");
  module.def("select", wrap(select), "condition"_a, "if_true"_a, "if_false"_a,
             "Gives if_true where the condition holds, and if_false elsewhere.");
  module.def(
      "cast", [](py::handle type, py::handle x) { return cast(to_type(type), to_operand(x)); },
      "type"_a, "x"_a, "Converts x to the type. Unlike narrow, it always rounds.");
  module.def(
      "narrow", [](py::handle type, py::handle x) { return narrow(to_type(type), to_operand(x)); },
      "type"_a, "x"_a,
      "Converts x to a float type, but lets the compiler keep extra precision until the value is "
      "stored.");
}

void bind_bits(py::module_& module) {
  module.def(
      "bit_cast",
      [](py::handle type, py::handle x) { return bit_cast(to_type(type), to_operand(x)); },
      "type"_a, "x"_a, "The value of the type that has the bits of x. The widths must be equal.");
  module.def("mul_high", wrap(mul_high), "a"_a, "b"_a,
             "The upper half of the double-width product of two integers.");
  module.def("popcount", wrap(popcount), "x"_a, "The number of set bits in an integer.");
}

void bind_random(py::module_& module) {
  module.def(
      "philox",
      [](py::handle counter, py::handle key) {
        const std::vector<Expr> c = to_exprs(counter);
        const std::vector<Expr> k = to_exprs(key);
        if (c.size() != 4) refuse(counter, "a counter of four words");
        if (k.size() != 2) refuse(key, "a key of two words");
        const auto words = philox({c[0], c[1], c[2], c[3]}, {k[0], k[1]}, user_line());
        return to_tuple({words.begin(), words.end()});
      },
      "counter"_a, "key"_a, "Philox 4x32-10: four random u32 from four words and two.");
  module.def("random_bits", wrap(random_bits), "seed"_a, "offset"_a, "position"_a,
             "The random u32 at a position of the stream that the seed and the offset name.");
  const auto variate = [](auto* function) {
    return [function](py::handle type, py::handle seed, py::handle offset, py::handle position) {
      return function(to_type(type), to_operand(seed), to_operand(offset), to_operand(position));
    };
  };
  module.def("random_uniform", variate(random_uniform), "type"_a, "seed"_a, "offset"_a,
             "position"_a, "Like random_bits, but a float that is uniform in [0, 1).");
  module.def("random_normal", variate(random_normal), "type"_a, "seed"_a, "offset"_a, "position"_a,
             "Like random_bits, but a float from the standard normal distribution.");
}

py::object merged(const py::function& merge, const py::object& a, const py::object& b) {
  try {
    return merge(a, b);
  } catch (const py::error_already_set& error) {
    // A TypeError without a traceback means that `merge` does not take two arguments. An error with
    // a traceback comes from inside the user's function, and is passed on unchanged.
    if (!error.matches(PyExc_TypeError) || error.trace()) throw;
    refuse(merge, "a merge that takes two values or two tuples, as in lambda a, b: a + b");
  }
}

/// Calls `define` with `merge` as a function on Tuples. If `values` is one value rather than a
/// tuple, so are the operands of `merge` and the result.
template <class Define>
py::object with_merge(py::handle values, const py::function& merge, const Define& define) {
  const bool is_tuple = py::isinstance<py::tuple>(values) || py::isinstance<py::list>(values);
  const auto like_values = [&](const Tuple& tuple) -> py::object {
    return is_tuple ? py::object(to_tuple(tuple)) : py::cast(tuple[0]);
  };
  return like_values(define([&](const Tuple& a, const Tuple& b) {
    return to_exprs(merged(merge, like_values(a), like_values(b)));
  }));
}

Axis to_scanned_axis(py::handle value) {
  if (!py::isinstance<Axis>(value)) refuse(value, "one Axis to scan along");
  return value.cast<Axis>();
}

void bind_associative_scans(py::module_& module) {
  using Running = Expr (*)(const Axis&, const Operand&, const ScanOptions&);
  for (const auto& [name, function] : Table<Running>{{"cumsum", cumsum},
                                                     {"cumprod", cumprod},
                                                     {"cummin", cummin},
                                                     {"cummax", cummax},
                                                     {"logcumsumexp", logcumsumexp}}) {
    module.def(
        name,
        [along = function](py::handle axis, py::handle x, bool exclusive, bool reverse) {
          return along(to_scanned_axis(axis), to_operand(x), {exclusive, reverse});
        },
        "axis"_a, "x"_a, py::kw_only(), "exclusive"_a = false, "reverse"_a = false,
        "Accumulates x along an Axis, and gives the running result at each position.");
  }
  module.def(
      "segmented_cumsum",
      [](py::handle axis, py::handle x, py::handle starts) {
        return segmented_cumsum(to_scanned_axis(axis), to_operand(x), to_operand(starts));
      },
      "axis"_a, "x"_a, "starts"_a,
      "A running sum that starts again at each position where starts is true.");
  module.def(
      "associative_scan",
      [](py::handle axis, py::handle values, py::handle identity, const py::function& merge,
         bool exclusive, bool reverse) {
        return with_merge(values, merge, [&](const auto& merge_tuples) {
          return associative_scan(to_scanned_axis(axis), to_exprs(values), to_exprs(identity),
                                  merge_tuples, {exclusive, reverse}, user_line());
        });
      },
      "axis"_a, "values"_a, "identity"_a, "merge"_a, py::kw_only(), "exclusive"_a = false,
      "reverse"_a = false,
      "Scans a value or a tuple along an Axis, starting from identity. merge(earlier, later) must "
      "be associative.");
}

void bind_reductions(py::module_& module) {
  for (const auto& [name, function] : Table<Reduction>{{"sum", sum},
                                                       {"product", product},
                                                       {"mean", mean},
                                                       {"min", min},
                                                       {"max", max},
                                                       {"argmin", argmin},
                                                       {"argmax", argmax}}) {
    module.def(
        name,
        [over = function](py::handle axes, py::handle x) {
          return over(to_axes(axes), to_operand(x));
        },
        "axes"_a, "x"_a, "Reduces x over one Axis or a list of them.");
  }
  module.def(
      "bisect",
      [](py::handle axis, py::handle condition) {
        if (!py::isinstance<Axis>(axis)) refuse(axis, "the Axis to search along");
        return bisect(axis.cast<Axis>(), to_operand(condition));
      },
      "axis"_a, "condition"_a,
      "Binary search: the first position at which the condition holds, or the Axis's extent. The "
      "condition must hold at every later position too.");
  module.def(
      "reduce",
      [](py::handle axes, py::handle values, py::handle identity, const py::function& merge) {
        return with_merge(values, merge, [&](const auto& merge_tuples) {
          return reduce(to_axes(axes), to_exprs(values), to_exprs(identity), merge_tuples,
                        user_line());
        });
      },
      "axes"_a, "values"_a, "identity"_a, "merge"_a,
      "Reduces a value or a tuple over the axes, starting from identity. merge(a, b) must be "
      "associative and commutative.");
}

}  // namespace

Caller user_line() {
  if (const SourceLocation* imported = imported_line()) return *imported;
  const auto innermost = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  auto frame = py::reinterpret_borrow<py::object>(innermost != nullptr ? innermost : Py_None);
  for (; !frame.is_none(); frame = frame.attr("f_back")) {
    const std::string module = py::str(frame.attr("f_globals").attr("get")("__name__"));
    if (module == "tilewright" || module.starts_with("tilewright.")) continue;
    const py::bytes file =
        frame.attr("f_code").attr("co_filename").attr("encode")("utf-8", "replace");
    return SourceLocation{file, frame.attr("f_lineno").cast<int>()};
  }
  return SourceLocation{};
}

void refuse(py::handle value, const std::string& wanted) {
  const py::str given = py::module_::import("tilewright._errors.mistakes").attr("brief")(value);
  throw AlgorithmError(fmt::format("expected {}, but got {}.", wanted, std::string(given)),
                       user_line());
}

std::string to_path(py::handle path) {
  return py::bytes(py::module_::import("os").attr("fsencode")(
      py::module_::import("tilewright._errors.mistakes").attr("path_from")(path, "path")));
}

Type to_type(py::handle value) {
  if (py::isinstance<Type>(value) &&
      static_cast<std::size_t>(value.cast<Type>()) < ir::all_types().size())
    return value.cast<Type>();
  std::string name = py::str(py::getattr(value, "__name__", value));
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  for (const auto& [word, letters] : Table<const char*>{{"float8_e4m3fn", "f8e4m3"},
                                                        {"float8_e5m2", "f8e5m2"},
                                                        {"bfloat", "bf"},
                                                        {"float", "f"},
                                                        {"uint", "u"},
                                                        {"int", "i"}}) {
    if (name.starts_with(word)) name.replace(0, std::string_view(word).size(), letters);
  }
  try {
    return ir::parse_type(name);
  } catch (const Error&) {
    refuse(value,
           "a type: tw.f32, f16, bf16, tf32, f64, f8e4m3, f8e5m2, i8, u8, i16, u16, i32, u32, i64 "
           "or boolean");
  }
}

Operand to_operand(py::handle value) {
  if (py::isinstance<Expr>(value)) return {value.cast<const Expr&>(), user_line()};
  if (py::isinstance<py::bool_>(value)) return {value.cast<bool>(), user_line()};
  const auto is = [&](const char* kind) {
    return py::isinstance(value, py::module_::import("numbers").attr(kind));
  };
  if (is("Integral")) {
    int overflow = 0;
    const auto number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow != 0) refuse(value, "an integer that fits in 64 bits");
    return {number, user_line()};
  }
  if (is("Real")) return {value.cast<double>(), user_line()};
  refuse(value,
         py::isinstance<Tensor>(value) ? "one element, such as x[i, j]" : "an Expr or a number");
}

std::vector<py::object> items_of(py::handle value) {
  if (!py::isinstance<py::tuple>(value) && !py::isinstance<py::list>(value)) {
    return {py::reinterpret_borrow<py::object>(value)};
  }
  std::vector<py::object> items;
  for (const py::handle item : value) items.push_back(py::reinterpret_borrow<py::object>(item));
  return items;
}

std::vector<Expr> to_exprs(py::handle value) {
  std::vector<Expr> exprs;
  for (const py::object& item : items_of(value)) exprs.push_back(to_operand(item));
  return exprs;
}

py::tuple to_tuple(const std::vector<Expr>& exprs) {
  py::list items;
  for (const Expr& expr : exprs) items.append(py::cast(expr));
  return items;
}

void bind_exprs(py::module_& module) {
  bind_types(module);
  py::class_<Expr> expr(module, "Expr",
                        "One number: a literal, a size, an index, or a value from tensors.");
  expr.def(py::init([](py::handle number) -> Expr { return to_operand(number); }), "number"_a)
      .def_property_readonly("type", &Expr::type)
      .def("__repr__", &Expr::to_string);
  bind_operators(expr);
  bind_named_numbers(module);
  bind_maths(module);
  bind_bits(module);
  bind_random(module);
  bind_reductions(module);
  bind_associative_scans(module);
}

}  // namespace tw::python
