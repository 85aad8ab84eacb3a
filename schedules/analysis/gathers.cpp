#include "schedules/analysis/gathers.h"

#include <algorithm>
#include <optional>

#include "schedules/analysis/long_chains.h"

namespace tw::sched {
namespace {

/// The bounds checks that the reads inside a Func would make, if the Func were inlined and one of
/// its axes replaced by a gather index.
struct InnerChecks {
  bool any = false;
  bool exact = false;  ///< Some check fails exactly when the index is outside the Func's extent.
  /// Some check may fail for a valid index, since a select does not guard a gather.
  bool spurious = false;
};

InnerChecks inner_checks(const ir::Program& program, const ir::Expr& inlined,
                         const ir::Symbol& axis) {
  InnerChecks checks;
  ir::visit(inlined, [&](const ir::Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill) return;
    const std::vector<ir::Index> shape = ir::shape_of(program, read->tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const ir::Index& index = read->indices[d];
      if (!ir::uses(index, axis.name())) continue;
      checks.any = true;
      checks.exact |= index == axis && shape[d] == axis.extent();
      checks.spurious |=
          !ir::is_data_dependent(index) && !ir::unproved_bounds({index}, {shape[d]}).empty();
    }
  });
  return checks;
}

bool inlining_keeps_checks(const ir::Program& program, const ir::Definition& func,
                           const ir::Read& read, const std::set<std::string>& never_inlined) {
  const auto may_be_inlined = [&](const std::string& name) {
    return !ir::find_definition(program, name)->reduction && !never_inlined.contains(name);
  };
  for (std::size_t d = 0; d < func.axes.size(); ++d) {
    if (!ir::is_data_dependent(read.indices[d])) continue;
    const InnerChecks checks = inner_checks(
        program, ir::inline_reads(program, func.values.at(read.component), may_be_inlined),
        func.axes[d]);
    if (checks.spurious) return false;
    if (ir::unproved_bounds({read.indices[d]}, {func.axes[d].extent()}).empty()) continue;
    if (read.fill ? checks.any : !checks.exact) return false;
  }
  return true;
}

}  // namespace

std::set<std::string> funcs_that_check_gathers(const ir::Program& program) {
  std::optional<std::set<std::string>> never_inlined;  // Most programs have no gather to need it.
  std::set<std::string> funcs;
  const auto see = [&](const ir::Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || std::ranges::none_of(read->indices, ir::is_data_dependent)) return;
    const ir::Definition* func = ir::find_definition(program, read->tensor);
    if (func == nullptr || func->reduction) return;
    if (!never_inlined) never_inlined = funcs_that_cut_long_chains(program);
    if (!inlining_keeps_checks(program, *func, *read, *never_inlined)) funcs.insert(func->name);
  };
  for (const ir::Definition& definition : program.definitions) {
    for (const ir::Expr& value : definition.values) ir::visit(value, see);
  }
  return funcs;
}

std::vector<CheckedIndex> checked_indices(const ir::Program& program, const ir::Expr& value) {
  std::vector<CheckedIndex> checked;
  ir::visit(value, [&](const ir::Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill) return;
    if (std::ranges::none_of(read->indices, ir::is_data_dependent)) return;
    const std::vector<ir::Index> shape = ir::shape_of(program, read->tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const ir::Index& index = read->indices[d];
      if (ir::is_data_dependent(index) && !ir::unproved_bounds({index}, {shape[d]}).empty())
        checked.push_back({node, index});
    }
  });
  return checked;
}

bool checks_an_index(const ir::Program& program, const ir::Expr& value) {
  return !checked_indices(program, value).empty();
}

}  // namespace tw::sched
