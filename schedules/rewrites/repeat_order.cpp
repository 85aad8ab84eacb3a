#include "schedules/rewrites/repeat_order.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/stores.h"

namespace tw::sched {
namespace {

/// Sorts units topologically. A unit is a whole repeat, or a kernel outside any repeat.
class UnitOrder {
 public:
  explicit UnitOrder(const Scheduled& scheduled) : scheduled_(scheduled) {
    for (const ir::Definition& func : scheduled.program.definitions) {
      if (!is_inlined(func.name)) add_needs(func);
    }
  }

  /// Returns the position of the Func's unit in that order. An inlined Func gets the highest
  /// position among the Funcs that it reads.
  int rank_of(const ir::Definition& func) {
    if (!is_inlined(func.name)) return ranks_[func.name] = rank_of(unit_of(func.name), func);
    int rank = 0;
    for (const std::string& read : ir::tensors_read(func)) rank = std::max(rank, ranks_[read]);
    return ranks_[func.name] = rank;
  }

 private:
  [[nodiscard]] bool is_inlined(const std::string& func) const {
    return scheduled_.funcs.at(func).placement == Placement::inlined;
  }

  [[nodiscard]] std::string unit_of(const std::string& func) const {
    const std::string& state = scheduled_.funcs.at(func).multi_launch_state;
    return state.empty() ? kernel_of(scheduled_, func) : "the steps of " + state;
  }

  void add_needs(const ir::Definition& func) {
    const ir::Program& program = scheduled_.program;
    ir::Definition whole{.values = ir::offsets_of(program, func.name)};
    const std::vector<ir::Expr> own = ir::expressions_of(func);
    whole.values.insert(whole.values.begin(), own.begin(), own.end());
    whole.values = inlined_values(scheduled_, whole);
    const std::string unit = unit_of(func.name);
    for (const std::string& name : ir::tensors_read(whole)) {
      if (const ir::Definition* read = ir::find_definition(program, name)) {
        needs_[unit].insert(unit_of(name));
        if (!read->carries.empty()) needs_[unit].insert(unit_of(read->carries));
      }
      for (const ir::Output& output : program.outputs) {
        if (output.update && output.update->input == name)
          needs_[unit_of(output.func)].insert(unit);
      }
      const auto writes = overwriters_.find(name);
      if (writes == overwriters_.end()) continue;
      if (scheduled_.funcs.at(writes->second).writes_into != func.name) {
        needs_[unit_of(writes->second)].insert(unit);
      } else if (scheduled_.funcs.contains(name)) {
        needs_[unit_of(writes->second)].insert(unit_of(name));
      }
    }
  }

  int rank_of(const std::string& unit, const ir::Definition& blamed) {
    if (const auto found = units_.find(unit); found != units_.end()) return found->second;
    open_.insert(unit);
    for (const std::string& needed : needs_[unit]) {
      if (needed == unit) continue;
      if (open_.contains(needed)) {
        throw ScheduleError(fmt::format("{} and {} each need the other to run first.\nRemove a "
                                        "compute_with that joins a Func to a step.",
                                        unit, needed),
                            scheduled_.funcs.at(blamed.name).where);
      }
      rank_of(needed, blamed);
    }
    open_.erase(unit);
    return units_.emplace(unit, static_cast<int>(units_.size()) + 1).first->second;
  }

  const Scheduled& scheduled_;
  std::map<std::string, std::string> overwriters_ = overwriters_in(scheduled_);
  std::map<std::string, std::set<std::string>> needs_;
  std::map<std::string, int> units_;
  std::map<std::string, int> ranks_;
  std::set<std::string> open_;
};

}  // namespace

void gather_repeats(Scheduled& scheduled) {
  UnitOrder order(scheduled);
  std::map<std::string, int> ranks;
  for (const ir::Definition& func : scheduled.program.definitions) {
    ranks[func.name] = order.rank_of(func);
  }
  std::ranges::stable_sort(scheduled.program.definitions, {},
                           [&](const ir::Definition& func) { return ranks.at(func.name); });
}

}  // namespace tw::sched
