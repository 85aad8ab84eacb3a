#include "schedules/rewrites/rolling/producers.h"

#include <algorithm>

#include "schedules/analysis/leaves.h"
#include "schedules/rewrites/rolling/algebra.h"

namespace tw::sched::rolling {
namespace {

/// Whether every path from `func` reaches one of `readers` before any output or other reduction.
bool feeds_only(const ir::Program& program, const Readers& all, const std::string& func,
                const std::set<std::string>& readers) {
  std::set<std::string> fed;
  for (std::vector<std::string> waiting = {func}; !waiting.empty();) {
    const std::string name = waiting.back();
    waiting.pop_back();
    if (ir::find_output(program, name) != nullptr) return false;
    const auto [first, last] = all.equal_range(name);
    for (const auto& [read, reader] : std::ranges::subrange(first, last)) {
      if (readers.contains(reader) || !fed.insert(reader).second) continue;
      if (!is_map(*ir::find_definition(program, reader))) return false;
      waiting.push_back(reader);
    }
  }
  return true;
}

}  // namespace

Readers readers_in(const ir::Program& program) {
  Readers readers;
  for (const ir::Definition& func : program.definitions) {
    for (const std::string& tensor : ir::tensors_read(func)) readers.emplace(tensor, func.name);
  }
  return readers;
}

std::vector<std::string> producers_of(const ir::Program& program, const Readers& all,
                                      const Group& group, const std::string& leader) {
  std::set<std::string> readers = {leader};
  for (const Result& result : group.results) readers.insert(result.func);
  std::vector<std::string> producers;
  for (const Running& running : group.running) {
    if (running.func.reduction->combiner.kind != ir::Combiner::Kind::max) continue;
    const std::vector<ir::Symbol> axes = used_by(running.func.values, all_axes(running.func));
    ir::visit(running.func.values[0], [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      const auto* func = read != nullptr ? ir::find_definition(program, read->tensor) : nullptr;
      if (func != nullptr && ir::reduces_axes(*func) &&
          used_by({node}, axes).size() == axes.size() &&
          std::ranges::count(producers, func->name) == 0 &&
          feeds_only(program, all, func->name, readers)) {
        producers.push_back(func->name);
      }
    });
  }
  return producers;
}

}  // namespace tw::sched::rolling
