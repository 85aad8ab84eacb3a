// Binds the private functions that the PyTorch importer, tilewright._torch, needs beyond the public
// language.
#include "python/bindings/importing.h"

#include <pybind11/stl.h>

#include "dsl/front/value.h"
#include "dsl/ir/check.h"
#include "dsl/pipeline.h"
#include "dsl/transforms/splice.h"
#include "python/bindings/dsl.h"

namespace tw::python {
namespace {

std::optional<SourceLocation>& line_of_this_thread() {
  thread_local std::optional<SourceLocation> line;
  return line;
}

SourceLocation to_location(const py::tuple& line) {
  return {py::bytes(line[0].attr("encode")("utf-8", "replace")), line[1].cast<int>()};
}

void set_line(const py::object& line) {
  line_of_this_thread() = line.is_none() ? std::nullopt : std::optional(to_location(line));
}

// The least and greatest value of an index or a constant integer; None for any other value.
py::object range_of(const Expr& expr) {
  if (const auto index = front::plain_index(expr)) {
    const ir::Range range = ir::range_of(*index);
    return py::make_tuple(range.min, range.max);
  }
  const auto* constant = ir::as<ir::Constant>(expr.value().node);
  if (constant == nullptr || ir::is_float(expr.type())) return py::none();
  return py::make_tuple(constant->integer, constant->integer);
}

// Finishes an imported pipeline. Each item (size, reason, line) of `positive` adds a requirement
// that the size is positive. Each item (pipeline, prefix, line) of `calls` is spliced in.
Pipeline completed(const Pipeline& pipeline, const std::vector<py::tuple>& positive,
                   const std::vector<py::tuple>& calls) {
  ir::Program program = pipeline.annotated();
  for (const py::tuple& item : positive) {
    const SourceLocation where = to_location(item[2]);
    const ir::Index size = front::to_index(to_operand(item[0]), where);
    program.requirements.push_back({{0, size}, item[1].cast<std::string>(), where});
  }
  ir::settle_requirements(program);
  std::vector<ir::Call> uses;
  uses.reserve(calls.size());
  for (const py::tuple& item : calls) {
    uses.push_back({item[0].cast<const Pipeline&>().annotated(), item[1].cast<std::string>(),
                    to_location(item[2])});
  }
  return Pipeline(uses.empty() ? std::move(program) : ir::spliced(program, uses));
}

// Returns two lists: (name, type) for each scalar parameter, and (Func name, is an in-place update)
// for each result.
py::tuple scalars_and_results(const Pipeline& pipeline) {
  py::list scalars;
  for (const auto& scalar : pipeline.program().scalars)
    scalars.append(py::make_tuple(scalar.name, scalar.type));
  py::list results;
  for (const auto& [func, update] : pipeline.program().outputs)
    results.append(py::make_tuple(func, update.has_value()));
  return py::make_tuple(scalars, results);
}

}  // namespace

const SourceLocation* imported_line() {
  const std::optional<SourceLocation>& line = line_of_this_thread();
  return line ? &*line : nullptr;
}

void bind_importing(py::module_& module) {
  module.def("_set_line", set_line);
  module.def("_range_of", range_of);
  module.def("_is_same",
             [](const Expr& a, const Expr& b) { return ir::same(a.value().node, b.value().node); });
  module.def("_completed", completed);
  module.def("_scalars_and_results", scalars_and_results);
}

}  // namespace tw::python
