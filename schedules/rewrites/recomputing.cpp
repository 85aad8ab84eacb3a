#include "schedules/rewrites/recomputing.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/apply/draft.h"
#include "schedules/rewrites/slabs.h"
#include "schedules/text/spelling.h"

namespace tw::sched {
namespace {

const ir::Definition& func_for_step(const ir::Program& program, const Step& step,
                                    const std::string& name) {
  if (const ir::Definition* func = ir::find_definition(program, name)) return *func;
  std::vector<std::string> names;
  for (const ir::Definition& func : program.definitions) names.push_back(func.name);
  refuse(step,
         fmt::format("{} has no Func {}. {}", program.name, name, suggest(name, names, "Funcs")));
}

bool reads_one_of(const ir::Definition& func, const std::set<std::string>& tensors) {
  return std::ranges::any_of(ir::tensors_read(func),
                             [&](const std::string& read) { return tensors.contains(read); });
}

/// The step's Func, and the elementwise Funcs that read it directly or through each other.
std::set<std::string> with_its_maps(const ir::Program& program, const Step& step,
                                    const std::set<std::string>& readers) {
  std::set<std::string> reached = {step.func};
  for (const ir::Definition& func : program.definitions) {
    if (!readers.contains(func.name)) {
      const bool is_map = !func.reduction && !func.scatter && func.carries.empty();
      if (is_map && reads_one_of(func, reached)) reached.insert(func.name);
    } else if (!reads_one_of(func, reached)) {
      refuse(step, fmt::format("{} does not read {}, directly or through elementwise Funcs.",
                               func.name, step.func));
    }
  }
  return reached;
}

void clone_in(ir::Program& program, const Step& step, const CloneIn& verb) {
  if (verb.readers.empty()) refuse(step, "name the Funcs that are to read the copy.");
  for (const std::string& reader : verb.readers) (void)func_for_step(program, step, reader);
  const std::set<std::string> readers(verb.readers.begin(), verb.readers.end());
  const std::set<std::string> reached = with_its_maps(program, step, readers);
  // `ours` lie between the Func and `readers`. Those that others need too are copied.
  std::set<std::string> ours = readers;
  std::set<std::string> theirs;
  for (const ir::Output& output : program.outputs) theirs.insert(output.func);
  std::map<std::string, std::string> copies;
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    const bool is_ours = ours.contains(func.name);
    const bool is_theirs = !is_ours || (theirs.contains(func.name) && !readers.contains(func.name));
    if (is_ours && is_theirs)
      copies[func.name] = ir::unused_name(program, func.name + "_in_" + verb.readers.front());
    for (const std::string& read : ir::tensors_read(func)) {
      if (is_ours && reached.contains(read)) ours.insert(read);
      if (is_theirs) theirs.insert(read);
    }
  }
  if (!copies.contains(step.func))
    refuse(step, fmt::format("nothing else reads {}, so it needs no copy.", step.func));
  std::vector<ir::Definition> definitions;
  for (ir::Definition& func : program.definitions) {
    if (copies.contains(func.name)) definitions.push_back(func);
    if (ours.contains(func.name)) {
      ir::rewrite_expressions(func, [&](ir::Expr value) {
        for (const auto& [from, to] : copies) value = ir::with_renamed(value, from, to);
        return value;
      });
    }
    if (copies.contains(func.name)) func.name = copies.at(func.name);
    definitions.push_back(std::move(func));
  }
  program.definitions = std::move(definitions);
}

}  // namespace

bool recomputes(const Step& step) {
  return std::holds_alternative<CloneIn>(step.verb) || std::holds_alternative<Slabs>(step.verb);
}

ir::Program with_recomputing(ir::Program program, const Steps& steps) {
  for (const Step& step : steps) {
    if (!recomputes(step)) continue;
    const auto holds_it = [&](const ir::Scan& scan) { return scan.has(step.func); };
    if (func_for_step(program, step, step.func).scatter ||
        std::ranges::any_of(ir::scans_of(program), holds_it)) {
      refuse(step, "a scatter, or a Func in the step of a scan, cannot be repeated.");
    }
    if (const auto* clone = std::get_if<CloneIn>(&step.verb)) clone_in(program, step, *clone);
    if (const auto* slabs = std::get_if<Slabs>(&step.verb)) cut_in_slabs(program, step, *slabs);
  }
  return program;
}

}  // namespace tw::sched
