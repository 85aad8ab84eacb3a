// What the bindings of the algorithm language share.
#pragma once

#include <string>
#include <vector>

#include "dsl/expr.h"
#include "python/bindings/bindings.h"

namespace tw::python {

/// The line of the innermost Python frame outside the package.
[[nodiscard]] Caller user_line();

/// A tw.Type, its name, or a NumPy or PyTorch dtype.
[[nodiscard]] Type to_type(py::handle value);
/// An Expr or a number. Throws AlgorithmError on anything else.
[[nodiscard]] Operand to_operand(py::handle value);
/// The items of a list or a tuple; anything else is a list of one.
[[nodiscard]] std::vector<py::object> items_of(py::handle value);
[[nodiscard]] std::vector<Expr> to_exprs(py::handle value);
[[nodiscard]] py::tuple to_tuple(const std::vector<Expr>& exprs);
/// A str or an os.PathLike. Raises ArgumentError on anything else.
[[nodiscard]] std::string to_path(py::handle path);
/// Throws AlgorithmError: "expected `wanted`, but got ...".
[[noreturn]] void refuse(py::handle value, const std::string& wanted);

void bind_exprs(py::module_& module);

}  // namespace tw::python
