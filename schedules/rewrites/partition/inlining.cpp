#include "schedules/rewrites/partition/inlining.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/ir/scans.h"
#include "dsl/transforms/reads.h"
#include "schedules/rewrites/partition/cases.h"

namespace tw::sched {
namespace {

using ir::Expr;
using ir::Symbol;

class CaseInliner {
 public:
  CaseInliner(const Draft& draft, std::set<std::string>& inlined)
      : draft_(draft), inlined_(inlined), scans_(ir::scans_of(draft.scheduled.program)) {}

  Expr opened(const Expr& value, const std::vector<Symbol>& axes) {
    return ir::rewrite(value, [&](const Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr || read->fill || !draft_.is_inlined(read->tensor)) return node;
      // A Func of a scan's step exists only while that step runs.
      if (std::ranges::any_of(scans_, [&](auto& scan) { return scan.has(read->tensor); }))
        return node;
      const ir::Definition& func = *ir::find_definition(draft_.scheduled.program, read->tensor);
      std::vector<Symbol> moved;
      ir::Substitution at;
      std::string key = fmt::format("{} {}", func.name, read->component);
      for (std::size_t d = 0; d < func.axes.size(); ++d) {
        const auto moves = [&](const Symbol& axis) { return uses(read->indices[d], axis.name()); };
        at[func.axes[d].name()] = read->indices[d];
        if (std::ranges::none_of(axes, moves)) continue;
        moved.push_back(func.axes[d]);
        key += " " + func.axes[d].name();
      }
      if (!moved.empty() && !bodies_.contains(key)) {
        const Expr body = opened(func.values.at(read->component), moved);
        bodies_[key] = has_cases(body, moved) ? body : nullptr;
      }
      if (!bodies_[key]) return node;
      inlined_.insert(func.name);
      return ir::substitute(bodies_[key], at);
    });
  }

 private:
  const Draft& draft_;
  std::set<std::string>& inlined_;
  std::vector<ir::Scan> scans_;
  std::map<std::string, Expr>
      bodies_;  ///< Null for a Func with no cases along the axes in the key.
};

}  // namespace

Expr with_cases_inlined(const Draft& draft, const Expr& value, const std::vector<Symbol>& axes,
                        std::set<std::string>& inlined) {
  return CaseInliner(draft, inlined).opened(value, axes);
}

void drop_if_unread(Draft& draft, const std::set<std::string>& candidates) {
  if (candidates.empty()) return;
  ir::Program& program = draft.program();
  std::set<std::string> read;
  const auto note = [&](const ir::Definition& reader) {
    for (const std::string& tensor : ir::tensors_read(reader)) read.insert(tensor);
  };
  for (const ir::Output& output : program.outputs) {
    note({.values = ir::offsets_of(program, output.func)});
  }
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    if (candidates.contains(func.name) && !read.contains(func.name)) {
      draft.scheduled.funcs.erase(func.name);
    } else {
      note(func);
    }
  }
  std::erase_if(program.definitions,
                [&](auto& func) { return !draft.scheduled.funcs.contains(func.name); });
}

}  // namespace tw::sched
