#include "autoscheduler/partition/storage_plans.h"

#include <algorithm>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/partition/scan_homes.h"
#include "autoscheduler/storage/layouts.h"
#include "dsl/ir/scans.h"

namespace tw::autoscheduler {
namespace {

struct Rules {
  Storing storing = Storing::by_rule;
  Transposing transposing = Transposing::aligned;
  Keeping keeping = Keeping::none;
};

// A convolution's speed depends on the layouts of its input and its result together, so those two
// rules are also bent together.
constexpr Rules kRivalRules[] = {
    {.transposing = Transposing::none},
    {.transposing = Transposing::all},
    {.keeping = Keeping::after_the_last_matmul},
    {.transposing = Transposing::none, .keeping = Keeping::after_the_last_matmul},
    {.transposing = Transposing::none, .keeping = Keeping::all},
    {.storing = Storing::more},
    {.storing = Storing::less, .transposing = Transposing::none},
};

sched::Steps steps_by(const Rules& rules, const ir::Program& program,
                      const sched::Scheduled& scheduled, const Graph& graph, const Storage& storage,
                      const sched::Steps& given) {
  const std::set<std::string> fixed = funcs_fixed_by(given);
  sched::Steps steps;
  if (scheduled.target.is_gpu() && given.empty()) {
    steps = repack_inputs(graph, storage, rules.transposing);
  }
  std::set<std::string> open;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (!storage.homes.contains(func.name)) continue;
    if (scheduled.funcs.at(func.name).placement == sched::Placement::inlined) {
      steps.push_back({func.name, sched::ComputeRoot{}});
    }
    if (storage.is_exported(func.name) && !fixed.contains(func.name) &&
        !scheduled.shards.contains(func.name) && !func.ends_slab &&
        ir::find_definition(program, func.name) != nullptr &&
        ir::find_output(program, func.name) == nullptr) {
      open.insert(func.name);
    }
  }
  if (scheduled.target.is_gpu()) append(steps, choose_layouts(graph, storage, open, rules.keeping));
  for (const ir::Scan& scan : ir::scans_of(scheduled.program)) {
    std::erase_if(steps, [&](const sched::Step& step) { return scan.has(step.func); });
  }
  return steps;
}

}  // namespace

sched::Steps storage_steps(const ir::Program& program, const sched::Scheduled& scheduled,
                           const sched::Steps& given) {
  const Graph graph(scheduled.program);
  const Storage storage = choose_storage(scheduled, graph, given, chains_in(scheduled),
                                         Storing::by_rule, scan_homes(scheduled, graph));
  return steps_by({}, program, scheduled, graph, storage, given);
}

std::vector<sched::Steps> rival_storage_steps(const ir::Program& program,
                                              const sched::Scheduled& scheduled) {
  const Graph graph(scheduled.program);
  const std::vector<Chain> chains = chains_in(scheduled);
  const std::vector<ScanHome> scans = scan_homes(scheduled, graph);
  std::map<Storing, Storage> storages;
  std::vector<sched::Steps> plans;
  for (const Rules& rules : kRivalRules) {
    const auto [entry, is_new] = storages.try_emplace(rules.storing);
    if (is_new) entry->second = choose_storage(scheduled, graph, {}, chains, rules.storing, scans);
    plans.push_back(steps_by(rules, program, scheduled, graph, entry->second, {}));
  }
  return plans;
}

Storage storage_as_placed(const sched::Scheduled& scheduled, const Graph& graph) {
  return choose_storage(scheduled, graph, {}, chains_in(scheduled), Storing::as_placed,
                        scan_homes(scheduled, graph));
}

}  // namespace tw::autoscheduler
