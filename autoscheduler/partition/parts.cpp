#include "autoscheduler/partition/parts.h"

#include <algorithm>
#include <unordered_map>

#include "autoscheduler/analysis/fusion_groups.h"
#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/families.h"
#include "autoscheduler/partition/scan_plans.h"
#include "autoscheduler/partition/slice.h"
#include "autoscheduler/partition/small_kernels.h"
#include "autoscheduler/partition/storage_plans.h"
#include "autoscheduler/storage/partitions.h"
#include "dsl/ir/scans.h"
#include "dsl/ir/serialise.h"
#include "schedules/analysis/kernel_name.h"
#include "schedules/analysis/prepared.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

using Set = std::set<std::string>;

/// On the CPU, a pipeline with a scan and at most this many Funcs stays one part, so that the
/// scan's plans, which store different tensors, can be compared with each other.
constexpr std::size_t kMostFuncsAroundScans = 64;

bool has_updates_or_scatters(const ir::Program& program) {
  return std::ranges::any_of(program.outputs, [](auto& it) { return it.update.has_value(); }) ||
         std::ranges::any_of(program.definitions, [](auto& it) { return it.scatter.has_value(); });
}

class Divider {
 public:
  Divider(const ir::Program& program, const sched::Target& target, Division& division)
      : program_(program),
        division_(division),
        steps_(joined(joined(division.given, division.partitions), division.storage)),
        scheduled_(sched::apply(program, target, steps_)),
        graph_(scheduled_.program),
        storage_(storage_as_placed(scheduled_, graph_)),
        prepared_(sched::prepared_funcs(scheduled_)) {}

  /// Builds the parts. `is_settled` says that the given steps are a scan's plan, which schedules
  /// its kernels completely, so those kernels get no part.
  void run(bool is_settled) {
    const Set users = is_settled ? Set{} : homes_of_the_user();
    Set settled;
    for (const sched::Step& step : division_.given) {
      if (is_settled) settled.insert(step.func);
    }
    std::map<std::string, std::string> eldest;
    if (scheduled_.target.is_gpu()) {
      Set apart = users;
      for (const ir::Definition& func : scheduled_.program.definitions) {
        if (scheduled_.funcs.at(func.name).stays_at_root || func.ends_slab) apart.insert(func.name);
        if (ir::is_state(func)) apart.insert(storage_.homes.at(func.name));
      }
      eldest = families_of(scheduled_, graph_, storage_, apart);
      if (division_.given.empty()) join_small_kernels(scheduled_, storage_, eldest);
    }
    const auto is_planned = [&](const ir::Definition& func) {
      return settled.contains(func.name) || (is_settled && !func.carries.empty());
    };
    std::map<std::size_t, Slice> slices;
    Slice users_slice{.source = &program_, .keeps_names = true};
    for (const ir::Definition& func : scheduled_.program.definitions) {
      if (scheduled_.funcs.at(func.name).placement == sched::Placement::inlined) continue;
      if (is_planned(func)) continue;
      if (scheduled_.funcs.at(func.name).is_partitioned) continue;
      const std::string& home = storage_.homes.at(func.name);
      const bool is_users = users.contains(home);
      if (is_users && ir::find_definition(program_, func.name) == nullptr) continue;
      Slice& slice = is_users
                         ? users_slice
                         : slices[graph_.position(eldest.contains(home) ? eldest.at(home) : home)];
      slice.funcs.push_back(func.name);
      const auto is_elsewhere = [&](const Use& use) {
        if (is_planned(*use.reader)) return true;
        return is_users ? !users.contains(use.home) : use.home != home;
      };
      const std::vector<Use>& uses = storage_.uses.at(func.name);
      const bool is_carried = ir::is_state(func) || !func.carries.empty();
      if (ir::find_output(program_, func.name) != nullptr || (uses.empty() && !is_carried) ||
          std::ranges::any_of(uses, is_elsewhere)) {
        slice.results.insert(func.name);
      }
    }
    if (!users.empty()) add_users_part(std::move(users_slice));
    for (auto& [position, slice] : slices) {
      slice.source = &scheduled_.program;
      Part part = part_of(slice, scheduled_, prepared_);
      keep_shared_funcs_inline(part);
      keep_prologues_stored(part);
      set_title(part, slice);
      part.is_prepared = prepared_.contains(part.last_func);
      add(std::move(part));
    }
  }

 private:
  /// The homes that hold a Func which the user's steps schedule or create.
  [[nodiscard]] Set homes_of_the_user() const {
    Set homes;
    if (division_.given.empty()) return homes;
    const Set fixed = funcs_fixed_by(division_.given);
    for (const auto& [func, home] : storage_.homes) {
      if (fixed.contains(func) || ir::find_definition(program_, func) == nullptr)
        homes.insert(home);
    }
    return homes;
  }

  void add_users_part(Slice slice) {
    for (const sched::Step& step : steps_) {
      if (ir::find_input(program_, step.func) != nullptr) slice.more_inputs.push_back(step.func);
    }
    Part part = part_of(slice, scheduled_, prepared_);
    for (const sched::Step& step : steps_) {
      const bool is_outside = ir::find_definition(program_, step.func) != nullptr &&
                              ir::find_definition(part.program, step.func) == nullptr;
      if (!is_outside && std::ranges::count(part.borrowed, step.func) == 0) {
        part.given.push_back(step);
      }
    }
    keep_shared_funcs_inline(part);
    set_title(part, slice);
    add(std::move(part));
  }

  void set_title(Part& part, const Slice& slice) const {
    part.title =
        slice.funcs.empty() ? program_.name : sched::kernel_name(*slice.source, slice.funcs);
    if (!slice.funcs.empty()) part.last_func = slice.funcs.back();
  }

  /// Pins the inlined Funcs that other parts compute too, so that this part does not store them.
  void keep_shared_funcs_inline(Part& part) const {
    const Renaming& names = part.uses.front();
    for (const ir::Definition& func : part.program.definitions) {
      const std::string& name = names.contains(func.name) ? names.at(func.name) : func.name;
      if (!scheduled_.funcs.contains(name) ||
          scheduled_.funcs.at(name).placement != sched::Placement::inlined) {
        continue;
      }
      const std::vector<Use>& uses = storage_.uses.at(name);
      const auto is_apart = [&](const Use& use) { return use.home != uses.front().home; };
      if (std::ranges::any_of(uses, is_apart)) {
        part.given.push_back({func.name, sched::ComputeInline{}});
      }
    }
  }

  /// A vector that shares a part with its readers is stored, unless a candidate moves it.
  void keep_prologues_stored(Part& part) const {
    for (const auto& [own, name] : part.uses.front()) {
      const auto home = storage_.homes.find(name);
      if (home != storage_.homes.end() && home->second != name &&
          ir::find_definition(part.program, own) != nullptr &&
          is_multiplied_vector(*graph_.func(name), storage_.uses.at(name))) {
        part.given.push_back({own, sched::ComputeRoot{}});
      }
    }
  }

  void add(Part part) {
    part.key = ir::serialise(part.program, ir::Locations::drop) + sched::to_string(part.given);
    const auto [entry, is_new] = known_.try_emplace(part.key, division_.parts.size());
    if (is_new) {
      division_.parts.push_back(std::move(part));
    } else {
      Part& twin = division_.parts[entry->second];
      twin.uses.push_back(std::move(part.uses.front()));
      twin.is_prepared = twin.is_prepared && part.is_prepared;
    }
    division_.order.emplace_back(entry->second, division_.parts[entry->second].uses.size() - 1);
  }

  const ir::Program& program_;
  Division& division_;
  sched::Steps steps_;
  sched::Scheduled scheduled_;
  Graph graph_;
  Storage storage_;
  Set prepared_;
  std::unordered_map<std::string, std::size_t> known_;
};

/// Translates a name word by word, since a Func that a step creates is named by joining other names
/// with "_", as in func0_partial.
std::string renamed(const std::string& name, const Renaming& names) {
  const std::size_t end = name.find('_');
  const std::string word = name.substr(0, end);
  const std::string& outer = names.contains(word) ? names.at(word) : word;
  return end == std::string::npos ? outer : outer + "_" + renamed(name.substr(end + 1), names);
}

void rename(sched::Step& step, const Renaming& names) {
  const auto change = [&](std::string& name) { name = renamed(name, names); };
  change(step.func);
  if (auto* at = std::get_if<sched::ComputeAt>(&step.verb)) change(at->func);
  if (auto* with = std::get_if<sched::ComputeWith>(&step.verb)) change(with->func);
  if (auto* stage = std::get_if<sched::Stage>(&step.verb)) change(stage->operand);
  if (auto* repack = std::get_if<sched::Repack>(&step.verb)) change(repack->operand);
  if (auto* rfactor = std::get_if<sched::Rfactor>(&step.verb)) change(rfactor->into);
}

Division with_storage(const ir::Program& program, const sched::Target& target,
                      const sched::Steps& given, bool divides) {
  // On a GPU, each scan is a part like any other. Elsewhere the scans are planned first.
  const bool plans_first = !(target.is_gpu() && divides && given.empty()) &&
                           std::ranges::any_of(program.definitions, ir::is_state);
  std::vector<Candidate> plans;
  if (plans_first) {
    plans = scan_plans(program, target, given);
    divides = divides && given.empty() && program.definitions.size() > kMostFuncsAroundScans;
  }
  Division division{divides && !plans.empty() ? plans.front().steps : given};
  sched::Scheduled scheduled = sched::apply(program, target, division.given);
  if (divides && given.empty()) division.partitions = partitions_for(scheduled);
  if (!division.partitions.empty()) scheduled = sched::apply(program, target, division.partitions);
  // An undivided pipeline with scan plans chooses storage later, separately for each plan.
  if (divides || plans.empty()) {
    if (is_complete(scheduled, division.given)) return division;
    division.storage = storage_steps(program, scheduled, division.given);
  }
  if (divides) {
    Divider(program, target, division).run(!plans.empty());
  } else {
    division.parts = {{program, joined(given, division.storage), program.name, {Renaming{}}}};
    division.order = {{0, 0}};
  }
  return division;
}

}  // namespace

// The part with the user's steps is cut out of the algorithm as it was written. `rolling`,
// scatters and in-place updates add Funcs that the written algorithm lacks, so with any of them the
// pipeline stays whole.
Division divide(const ir::Program& program, const sched::Target& target,
                const sched::Steps& given) {
  const auto rolls = [](const sched::Step& step) {
    return std::holds_alternative<sched::Rolling>(step.verb);
  };
  return with_storage(
      program, target, given,
      (given.empty() || !has_updates_or_scatters(program)) && std::ranges::none_of(given, rolls));
}

Division divide_at(const ir::Program& program, const sched::Target& target, sched::Steps partitions,
                   sched::Steps storage) {
  Division division{.partitions = std::move(partitions), .storage = std::move(storage)};
  Divider(program, target, division).run(false);
  return division;
}

Division undivided(const ir::Program& program, const sched::Target& target,
                   const sched::Steps& given) {
  return with_storage(program, target, given, false);
}

sched::Steps with_storage_chosen(const ir::Program& program, const sched::Target& target,
                                 const sched::Steps& given) {
  return joined(given, storage_steps(program, sched::apply(program, target, given), given));
}

sched::Steps steps_at(const Part& part, std::size_t use, const sched::Steps& steps) {
  const auto given = static_cast<std::ptrdiff_t>(std::min(part.given.size(), steps.size()));
  sched::Steps own(steps.begin() + given, steps.end());
  std::erase_if(own, [&](const sched::Step& step) {
    return std::ranges::count(part.borrowed, step.func) != 0;
  });
  for (sched::Step& step : own) rename(step, part.uses.at(use));
  return own;
}

sched::Steps assemble(const Division& division, const std::vector<sched::Steps>& chosen) {
  std::map<std::string, sched::Steps> storage;
  for (const sched::Step& step : division.storage) storage[step.func].push_back(step);
  sched::Steps kernels;
  for (const auto& [part, use] : division.order) {
    const sched::Steps steps = steps_at(division.parts[part], use, chosen.at(part));
    // A Func's storage steps are written next to the steps of its kernel. A compute_root is dropped
    // where gpu_blocks implies it.
    for (const sched::Step& step : steps) {
      const auto stored = storage.find(step.func);
      if (stored == storage.end()) continue;
      for (const sched::Step& how : stored->second) {
        const auto implies = [&](const sched::Step& other) {
          return other.func == how.func && std::holds_alternative<sched::GpuBlocks>(other.verb) &&
                 std::holds_alternative<sched::ComputeRoot>(how.verb);
        };
        if (std::ranges::none_of(steps, implies)) kernels.push_back(how);
      }
      storage.erase(stored);
    }
    append(kernels, steps);
  }
  sched::Steps steps = joined(division.given, division.partitions);
  for (const auto& [tensor, left] : storage) append(steps, left);
  return joined(std::move(steps), kernels);
}

}  // namespace tw::autoscheduler
