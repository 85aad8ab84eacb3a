// Conversions between Python values and the algorithm language's types, which the bindings share.
#pragma once

#include <string>
#include <vector>

#include "dsl/expr.h"
#include "python/bindings/bindings.h"

namespace tw::python {

/// The user's source line, for error messages: the line of the PyTorch op that is being imported,
/// or else of the innermost Python frame outside the tilewright package.
[[nodiscard]] Caller user_line();

/// Accepts a tw.Type, the name of one, or a NumPy or PyTorch dtype.
[[nodiscard]] Type to_type(py::handle value);
/// Accepts an Expr or a number. Throws AlgorithmError on anything else.
[[nodiscard]] Operand to_operand(py::handle value);
/// Returns the items of a list or a tuple. Any other value is returned as a single item.
[[nodiscard]] std::vector<py::object> items_of(py::handle value);
[[nodiscard]] std::vector<Expr> to_exprs(py::handle value);
[[nodiscard]] py::tuple to_tuple(const std::vector<Expr>& exprs);
/// Accepts a str or an os.PathLike. Raises ArgumentError on anything else.
[[nodiscard]] std::string to_path(py::handle path);
/// Throws AlgorithmError: "expected `wanted`, but got ...".
[[noreturn]] void refuse(py::handle value, const std::string& wanted);

void bind_exprs(py::module_& module);
void bind_fft(py::module_& module);

}  // namespace tw::python
