// Applies `rolling` steps to a Draft. Each original reduction keeps its name, but becomes an
// elementwise function of the running reductions (see group.h). Those inherit its steps that say
// how a reduction runs, such as tensorize and stage.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"
#include "schedules/rewrites/rewrites.h"
#include "schedules/rewrites/rolling/algebra.h"
#include "schedules/rewrites/rolling/parts.h"
#include "schedules/rewrites/rolling/producers.h"
#include "schedules/rewrites/rolling/readers.h"
#include "schedules/rewrites/rolling/site.h"
#include "schedules/rewrites/rolling/totals.h"

namespace tw::sched {
namespace rolling {
namespace {

using ir::Expr;
using Exprs = std::vector<Expr>;

ir::Definition& definition_of(Draft& draft, const std::string& name) {
  return *std::ranges::find(draft.program().definitions, name, &ir::Definition::name);
}

bool shares_reducing_loop(const Draft& draft, const std::string& func) {
  const auto& funcs = draft.scheduled.funcs;
  const std::optional<Site>& with = funcs.at(func).with;
  if (!with || !funcs.contains(with->func)) return false;
  const Leaf* shared = find_leaf(funcs.at(with->func), with->axis);
  return shared != nullptr && shared->reduces;
}

bool same_extents(const std::vector<ir::Symbol>& a, const std::vector<ir::Symbol>& b) {
  return std::ranges::equal(a, b, {}, &ir::Symbol::extent, &ir::Symbol::extent);
}

/// Inverts the leader's read of `func` at the indices `at`, to express the leader's axes in terms
/// of the Func's own. Returns nothing unless the indices are distinct whole axes, or the digits of
/// one, as (i / 8, i % 8) are.
std::optional<ir::Substitution> inverse_of(const ir::Definition& func,
                                           const std::vector<ir::Index>& at) {
  ir::Substitution inverse;
  std::map<std::string, ir::Index> spanned;
  std::vector<ir::Symbol> axes;
  for (std::size_t d = 0; d < at.size(); ++d) {
    const ir::Symbol& own = func.axes[d];
    if (own.extent() == 1) continue;
    std::vector<ir::Symbol> used = ir::symbols_of(at[d]);
    std::erase_if(used, [](const ir::Symbol& symbol) { return !symbol.is_axis(); });
    if (used.size() != 1) return std::nullopt;
    const std::string& axis = axes.emplace_back(used[0]).name();
    inverse[axis] = inverse[axis] * own.extent() + own;
    ir::Index& extent = spanned.try_emplace(axis, 1).first->second;
    extent = extent * own.extent();
  }
  for (std::size_t d = 0; d < at.size(); ++d) {
    if (func.axes[d].extent() != 1 && ir::substitute(at[d], inverse) != func.axes[d])
      return std::nullopt;
  }
  const auto is_spanned = [&](const ir::Symbol& axis) {
    return spanned.at(axis.name()) == axis.extent();
  };
  return std::ranges::all_of(axes, is_spanned) ? std::optional(inverse) : std::nullopt;
}

class Roller {
 public:
  /// `algorithm` is the program before any `rolling` step was applied. `done` holds the Funcs that
  /// `rolling` steps have rewritten so far.
  Roller(Draft& draft, const Step& step, const ir::Program& algorithm, const Readers& readers,
         Names& names, std::set<std::string>& done)
      : draft_(draft),
        step_(step),
        algorithm_(algorithm),
        readers_(readers),
        names_(names),
        done_(done),
        site_(draft, step) {
    const auto found = draft.factorings.find(step.func);
    if (found != draft.factorings.end()) factoring_ = &found->second;
  }

  void run() {
    const ir::Definition& leader =
        factoring_ != nullptr ? factoring_->whole : *ir::find_definition(algorithm_, step_.func);
    const Freedom freedom = freedom_for(leader);
    if (std::ranges::all_of(leader.reduction->axes,
                            [](const ir::Symbol& axis) { return axis.extent() == 1; })) {
      return dissolve(
          members_of(algorithm_, leader, freedom, totals_beside(algorithm_, leader, freedom)));
    }
    try {
      group_ = group_of(algorithm_, leader, freedom, names_);
    } catch (const NoRule& reason) {
      refuse(step_, reason.what());
    }
    const Site inside = factoring_ != nullptr ? roll_parts() : roll_whole();
    for (const Result& result : group_.results) {
      if (&result != &group_.results.back()) redefine_member(result);
    }
    for (const std::string& producer : producers_of(algorithm_, readers_, group_, step_.func)) {
      if (draft_.placing_step(producer) != nullptr) continue;
      draft_.place(producer, ComputeAt{inside.func, inside.axis}, step_.where);
    }
  }

 private:
  bool may_join(const std::string& name) const {
    if (name == step_.func) return false;
    const Step* placing = draft_.placing_step(name);
    if (placing == nullptr || done_.contains(name)) return true;
    if (const auto* at = std::get_if<ComputeAt>(&placing->verb)) {
      return at->func == step_.func || at->func == site_.schedule().site.func ||
             factoring_ != nullptr;
    }
    return holds_alternative<ComputeInline>(placing->verb) ||
           holds_alternative<ComputeWith>(placing->verb) ||
           holds_alternative<StoreRoot>(placing->verb);
  }

  Freedom freedom_for(const ir::Definition& leader) const {
    const auto is_open = [this, &leader](const std::string& name) {
      const ir::Definition* sum = sum_behind_output(algorithm_, name, leader);
      if (sum == nullptr) return false;
      const std::vector<const Step*> sites = draft_.steps_of<ComputeAt>(sum->name);
      return may_join(sum->name) &&
             (sites.empty() || std::get<ComputeAt>(sites.back()->verb).func != name);
    };
    Freedom freedom{
        .is_inlined =
            [this, is_open](const auto& name) {
              return !done_.contains(name) && (draft_.is_inlined(name) || is_open(name));
            },
        .may_join = [this, is_open](const auto& name) { return is_open(name) || may_join(name); },
        .in_loop = placed_in_loop(draft_, step_.func)};
    if (factoring_ != nullptr) return freedom;
    for (const ir::Definition& func : algorithm_.definitions) {
      if (func.reduction && shares_reducing_loop(draft_, func.name) &&
          draft_.scheduled.funcs.at(func.name).with->func == leader.name &&
          same_extents(func.axes, leader.axes) &&
          same_extents(func.reduction->axes, leader.reduction->axes)) {
        freedom.companions.push_back(func.name);
      }
    }
    return freedom;
  }

  /// Handles a reduced axis of extent 1, which needs no loop: each member becomes its only term.
  void dissolve(const Members& members) {
    for (const std::string& name : std::views::keys(members)) {
      if (!done_.insert(name).second || shares_reducing_loop(draft_, name)) continue;
      turn_into_map(name, ir::find_definition(algorithm_, name)->values, false);
    }
  }

  /// For each Running, returns the original reduction that it replaces and whose steps it inherits.
  std::vector<Origin> origins() const {
    std::vector<Origin> origins(group_.running.size());
    for (const Result& result : group_.results) {
      origins[result.running] = {result.func, result.at};
    }
    return origins;
  }

  Site roll_whole() {
    const AddedLoop added = site_.add_loop(group_.running, origins(), names_);
    for (Result& result : group_.results) {
      for (Expr& value : result.values) value = with_results(value, added.results);
    }
    turn_into_map(step_.func, group_.results.back().values, site_.keeps_leader());
    return added.inside;
  }

  /// Replaces each read of the n-th Running by `results[n]`, unless that list is empty.
  Expr with_results(const Expr& value, const std::vector<Exprs>& results) const {
    return ir::rewrite(value, [&](const Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      for (std::size_t n = 0; read != nullptr && n < results.size(); ++n) {
        if (group_.running[n].func.name == read->tensor && !results[n].empty()) {
          return results[n][read->component];
        }
      }
      return node;
    });
  }

  Site roll_parts() {
    const ir::Definition partial = *ir::find_definition(algorithm_, step_.func);
    const ir::Symbol& part = partial.axes[0];
    const std::vector<Running> parts = in_parts(draft_, group_.running, *factoring_, {part},
                                                partial.reduction->axes, "_partial", names_);
    std::vector<Origin> from(parts.size());
    from.back() = {step_.func, {partial.axes.begin(), partial.axes.end()}};
    const AddedLoop added = site_.add_loop(parts, from, names_);

    const int last = static_cast<int>(parts.size()) - 1;
    std::vector<Exprs> stored;
    for (int n = 0; n < last; ++n) {
      const std::vector<ir::Symbol>& axes = parts[n].func.axes;
      stored.push_back(
          site_.store_beside_leader(define(names_.fresh(parts[n].stem), axes,
                                           site_.only_over(axes, added.results[n]), step_.where)));
      ir::Definition merge = group_.running[n].func;
      merge.values = share_of(n, stored);
      merge.reduction->axes = {part};
      add_merge(std::move(merge));
    }
    turn_into_map(step_.func, added.results[last], site_.keeps_leader());
    stored.push_back(reads_of(definition_of(draft_, step_.func)));
    std::vector<Exprs> share(parts.size());
    share[last] = share_of(last, stored);
    scale_reads_of(partial, share);
    return added.inside;
  }

  /// After rfactor, returns one part's contribution to the Running at `position`: its stored
  /// partial result, rescaled to the global maximum if it follows one.
  Exprs share_of(int position, const std::vector<Exprs>& stored) const {
    const Running& running = group_.running[position];
    if (running.follows < 0) return stored[position];
    const Expr peak = reads_of(group_.running[running.follows].func)[0];
    return repaired(running, stored[position], stored, peak);
  }

  /// Applies the leader's final scaling, such as the division by the total, to each read of its
  /// partial Func. That is valid because the leader merges its parts by a sum.
  void scale_reads_of(const ir::Definition& partial, const std::vector<Exprs>& share) {
    const auto scale = [&](const Expr& /*node*/, const ir::Read& read) {
      ir::Substitution at;
      for (std::size_t d = 0; d < partial.axes.size(); ++d) {
        at[partial.axes[d].name()] = read.indices[d];
      }
      return ir::substitute(with_results(group_.results.back().values[read.component], share), at);
    };
    for (ir::Definition& func : draft_.program().definitions) {
      for (Expr& value : func.values) value = ir::redirect_reads(value, partial.name, scale);
    }
  }

  /// Adds the Func that merges one Running's parts, and places it where the leader's parts are
  /// merged.
  void add_merge(ir::Definition merge) {
    const std::string name = merge.name;
    const std::string& whole = factoring_->whole.name;
    draft_.add_func(step_, std::move(merge), whole);
    if (draft_.placing_step(name) != nullptr) return;
    if (const std::optional<Site> site = place_around_reduction(draft_, whole)) {
      draft_.place(name, ComputeAt{site->func, site->axis}, step_.where);
    }
  }

  /// Redefines a member in terms of the loop's results. A member that the leader reads through a
  /// view keeps its original definition, for any other readers.
  void redefine_member(const Result& result) {
    const auto inverse = inverse_of(*ir::find_definition(algorithm_, result.func), result.at);
    if (!inverse || !done_.insert(result.func).second) return;
    std::optional<Site>& with = draft_.scheduled.funcs.at(result.func).with;
    const bool is_output = ir::find_output(algorithm_, result.func) != nullptr;
    Exprs values = result.values;
    if (factoring_ == nullptr) {
      const ir::Definition& running = group_.running[result.running].func;
      values = site_.only_over(running.axes, values);
      if (!with && site_.can_store()) {
        values = site_.store_beside_leader(
            define(names_.fresh(result.func + "_stored"), running.axes, values, running.where));
      }
    }
    for (Expr& value : values) value = ir::substitute(value, *inverse);
    if (with && with->func == step_.func) with = is_output ? site_.last_pure_loop() : std::nullopt;
    turn_into_map(result.func, values, with.has_value());
  }

  /// Redirects the gathers that read `func` along an axis of extent 1 to a copy of it at root. The
  /// loop's results have no such axis, so the index would go unchecked once `func` is inlined.
  void keep_checks_of(const ir::Definition& func) {
    std::optional<ir::Definition> copy;
    const auto checked = [&](const Expr& node, const ir::Read& read) {
      for (std::size_t d = 0; d < func.axes.size(); ++d) {
        if (func.axes[d].extent() != 1 || !ir::is_data_dependent(read.indices[d])) continue;
        if (!copy) {
          copy = define(names_.fresh(func.name + "_copy"), func.axes, reads_of(func), func.where);
        }
        return ir::make_read(node->type, {copy->name, read.component, read.indices, read.fill},
                             node->where);
      }
      return node;
    };
    std::string first_reader;
    const auto [first, last] = readers_.equal_range(func.name);
    for (const std::string& reader : std::ranges::subrange(first, last) | std::views::values) {
      for (Expr& value : definition_of(draft_, reader).values) {
        value = ir::redirect_reads(value, func.name, checked);
      }
      if (copy && first_reader.empty()) first_reader = reader;
    }
    if (copy) draft_.add_func(step_, std::move(*copy), first_reader);
  }

  void turn_into_map(const std::string& name, const Exprs& values, bool keeps_loops) {
    ir::Definition& func = definition_of(draft_, name);
    FuncSchedule& schedule = draft_.scheduled.funcs.at(name);
    schedule.relations = sorted_relations(func, schedule).pure;
    std::erase_if(schedule.leaves, [](const Leaf& leaf) { return leaf.reduces; });
    schedule.tensorization.reset();
    schedule.stagings.clear();
    func.reduction.reset();
    func.values = values;
    done_.insert(name);
    if (keeps_loops || schedule.is_stored_too || ir::find_output(algorithm_, name) != nullptr) {
      if (draft_.placing_step(name) == nullptr) draft_.place(name, ComputeRoot{}, schedule.where);
      return;
    }
    draft_.place(name, ComputeInline{}, step_.where);
    schedule = draft_.fresh_schedule(func);
    keep_checks_of(func);
  }

  Draft& draft_;
  const Step& step_;
  const ir::Program& algorithm_;
  const Readers& readers_;
  Names& names_;
  std::set<std::string>& done_;
  LoopSite site_;
  const Factoring* factoring_ = nullptr;
  Group group_;
};

/// Removes the Funcs that nothing reads any more. The loop has inlined the Funcs between the
/// reductions, and most of them have no other reader.
void drop_unread(Draft& draft) {
  std::map<std::string, FuncSchedule>& funcs = draft.scheduled.funcs;
  ir::drop_unread(draft.program(), [&](const std::string& name) {
    const FuncSchedule& func = funcs.at(name);
    std::vector<std::string> needed;
    if (func.with) needed.push_back(func.with->func);
    if (func.roll) needed.push_back(func.roll->leader);
    if (func.chaining) needed.push_back(func.chaining->totals);
    return needed;
  });
  const std::set<std::string> kept = ir::names_in(draft.program());
  std::erase_if(funcs, [&](const auto& func) { return !kept.contains(func.first); });
}

}  // namespace
}  // namespace rolling

void roll_reductions(Draft& draft) {
  std::vector<const Step*> rolls;
  for (const ir::Definition& func : draft.program().definitions) {
    if (const auto steps = draft.steps_of<Rolling>(func.name); !steps.empty())
      rolls.push_back(steps.back());
  }
  for (const Step* step : rolls) rolling::turn_gathers_into_sums(draft, *step);
  const ir::Program algorithm = draft.program();
  const rolling::Readers readers = rolling::readers_in(algorithm);
  rolling::Names names(algorithm);
  std::set<std::string> done;
  // Consumers go first, since a consumer's loop may absorb a reduction that has its own `rolling`.
  for (const ir::Definition& func : std::views::reverse(algorithm.definitions)) {
    const std::vector<const Step*> steps = draft.steps_of<Rolling>(func.name);
    if (steps.empty() || done.contains(func.name)) continue;
    if (rolling::shares_reducing_loop(draft, func.name)) {
      const std::string& owner = draft.scheduled.funcs.at(func.name).with->func;
      if (!draft.steps_of<Rolling>(owner).empty()) continue;
      refuse(*steps.back(), fmt::format("this loop belongs to {0}. Put this step on {0}.", owner));
    }
    rolling::Roller(draft, *steps.back(), algorithm, readers, names, done).run();
  }
  rolling::drop_unread(draft);
}

}  // namespace tw::sched
