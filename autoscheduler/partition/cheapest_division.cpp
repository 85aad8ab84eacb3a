#include "autoscheduler/partition/cheapest_division.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/storage_plans.h"
#include "schedules/analysis/shards.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

// The storage of a smaller tensor changes the time of its kernels by less than the model's error.
constexpr double kElementsWorthAChange = 1 << 19;
// The rules are usually right, so a change must be predicted to save this much.
constexpr double kLeastGain = 1.03;
// A change with more distinct parts would take seconds to plan. It could save only the transposes
// at the two ends of a long run of layers, which count for little.
constexpr std::size_t kMostPartsInAChange = 8;
// The tuner measures both sides of a change if their predicted times are within this ratio.
constexpr double kCloseRival = 1.25;

using Tensors = std::set<std::string>;

/// One use of a part: its key, and the pipeline's names for its tensors.
using Placed = std::pair<std::string_view, Renaming>;
using Side = std::set<Placed>;

struct Change {
  const sched::Steps* plan = nullptr;
  Tensors tensors;  ///< These tensors take their storage steps from `plan`.
  Side removed;
  Side added;
};

/// The tensors that two plans store differently.
Tensors differences(const sched::Steps& a, const sched::Steps& b) {
  std::map<std::string, std::pair<std::string, std::string>> texts;
  for (const sched::Step& step : a) texts[step.func].first += sched::to_string(step);
  for (const sched::Step& step : b) texts[step.func].second += sched::to_string(step);
  Tensors tensors;
  for (const auto& [tensor, both] : texts) {
    if (both.first != both.second) tensors.insert(tensor);
  }
  return tensors;
}

Side uses_in(const Division& division) {
  Side uses;
  for (const Part& part : division.parts) {
    for (const Renaming& names : part.uses) uses.emplace(part.key, names);
  }
  return uses;
}

Side without(Side side, const Side& others) {
  std::erase_if(side, [&](const Placed& use) { return others.contains(use); });
  return side;
}

/// A part's time by the model and by the records. Both leave out the borrowed copies, which the
/// pipeline does not run.
struct Price {
  const Part* part = nullptr;
  std::vector<Candidate> candidates;
  double predicted = 0;
  std::optional<double> recorded = 0;
};

void find_price(Price& price, const sched::Target& target, const RecordedSeconds& recorded,
                const tile::ForEach& for_each) {
  const Part& part = *price.part;
  if (part.is_prepared) return;
  constexpr double kSecondsIfUnknown = 1e3;
  price.predicted = kSecondsIfUnknown;
  price.recorded = recorded(part);
  try {
    price.candidates = candidates(part.program, target, part.given, for_each);
  } catch (const ScheduleError&) {
    return;  // A rival that cannot be planned must not fail the build.
  }
  const Candidate& best = price.candidates.front();
  double copies = 0;
  for (const auto& [funcs, seconds] : best.kernel_times) {
    const auto is_copy = [&](auto& func) { return std::ranges::count(part.borrowed, func) != 0; };
    if (std::ranges::all_of(funcs, is_copy)) copies += seconds;
  }
  // Only the fallback has no predicted time. No planner could tile such a part.
  if (best.predicted_seconds > 0) price.predicted = best.predicted_seconds - copies;
  if (price.recorded) *price.recorded -= copies;
}

class Reviser {
 public:
  Reviser(const Division& by_rule, const sched::Scheduled& scheduled)
      : by_rule_(by_rule), scheduled_(scheduled), uses_(uses_in(by_rule)) {
    for (const Part& part : by_rule.parts) parts_.emplace(part.key, &part);
  }

  /// Splits the difference between `rival` and the rules' division into changes.
  void add_changes(const Division& rival, const Graph& graph) {
    for (const Part& part : rival.parts) parts_.emplace(part.key, &part);
    const Side uses = uses_in(rival);
    const Tensors differing = differences(by_rule_.storage, rival.storage);
    Side left = without(uses_, uses);
    left.merge(without(uses, uses_));
    std::multimap<std::string, Placed> touching;
    for (const Placed& use : left) {
      for (const std::string& tensor : links_of(use, differing)) touching.emplace(tensor, use);
    }
    while (!left.empty()) {
      Change change{&rival.storage};
      for (std::vector waiting = {*left.begin()}; !waiting.empty();) {
        const auto next = left.extract(waiting.back());
        waiting.pop_back();
        if (next.empty()) continue;
        (uses.contains(next.value()) ? change.added : change.removed).insert(next.value());
        for (const std::string& tensor : links_of(next.value(), differing)) {
          if (differing.contains(tensor)) change.tensors.insert(tensor);
          while (auto link = touching.extract(tensor)) waiting.push_back(std::move(link.mapped()));
        }
      }
      std::set<std::string_view> keys;
      for (const auto& [key, names] : change.added) {
        if (!parts_.at(key)->is_prepared) keys.insert(key);
      }
      if (has_large(change.tensors, graph) && keys.size() <= kMostPartsInAChange)
        changes_.push_back(std::move(change));
    }
  }

  static bool has_large(const Tensors& tensors, const Graph& graph) {
    return std::ranges::any_of(tensors, [&](const std::string& tensor) {
      return graph.elements(tensor) >= kElementsWorthAChange;
    });
  }

  /// Plans every part that a change adds or removes.
  void find_prices(const sched::Target& target, const RecordedSeconds& recorded,
                   const tile::ForEach& for_each) {
    std::vector<Price*> open;
    for (const Change& change : changes_) {
      for (const Side* side : {&change.removed, &change.added}) {
        for (const auto& [key, names] : *side) {
          const auto [entry, is_new] = prices_.try_emplace(key, Price{parts_.at(key)});
          if (is_new) open.push_back(&entry->second);
        }
      }
    }
    for_each(open.size(), [&](std::size_t n) { find_price(*open[n], target, recorded, for_each); });
  }

  /// Tries the changes, the most promising first, and returns the revised plan. A change displaces
  /// the earlier ones that removed any of the same parts.
  sched::Steps revise() {
    std::ranges::stable_sort(changes_, {}, [&](const Change& change) {
      return predicted(change.added) - predicted(change.removed);
    });
    std::map<Placed, const Change*> removers;
    std::set<const Change*> made;
    for (const Change& change : changes_) {
      std::set<const Change*> displaced;
      for (const Placed& use : change.removed) {
        if (made.contains(removers[use])) displaced.insert(removers[use]);
      }
      Side before = change.removed;
      Side after = change.added;
      for (const Change* other : displaced) {
        before = without(std::move(before), other->removed);
        before.insert(other->added.begin(), other->added.end());
        after.merge(without(other->removed, change.removed));
      }
      if (!is_better(after, before)) continue;
      for (const Change* other : displaced) made.erase(other);
      made.insert(&change);
      for (const Placed& use : change.removed) removers[use] = &change;
    }
    sched::Steps plan = by_rule_.storage;
    for (const Change* change : made) {
      const auto is_changed = [&](auto& step) { return change->tensors.contains(step.func); };
      std::erase_if(plan, is_changed);
      std::ranges::copy_if(*change->plan, std::back_inserter(plan), is_changed);
    }
    return plan;
  }

  /// Hands `division` its rivals, and the candidates of the parts that have been planned.
  void annotate(Division& division) {
    for (const Part& part : division.parts) close_.erase(part.key);
    for (const std::string_view key : close_) division.rivals.push_back(*parts_.at(key));
    for (std::vector<Part>* parts : {&division.parts, &division.rivals}) {
      for (Part& part : *parts) {
        const auto price = prices_.find(part.key);
        if (price != prices_.end()) part.candidates = std::move(price->second.candidates);
      }
    }
  }

 private:
  /// The tensors that tie a changed part to others: those that it computes, and those that it
  /// reads if their storage differs. A shard's storage is that of its whole.
  [[nodiscard]] Names links_of(const Placed& use, const Tensors& differing) const {
    Names tensors;
    for (const auto& [own, tensor] : use.second) {
      if (differing.contains(tensor) ||
          ir::find_input(parts_.at(use.first)->program, own) == nullptr) {
        tensors.push_back(tensor);
      }
      const std::string whole = sched::with_wholes(scheduled_, tensor).back();
      if (whole != tensor && differing.contains(whole)) tensors.push_back(whole);
    }
    return tensors;
  }

  [[nodiscard]] double predicted(const Side& side) const {
    double seconds = 0;
    for (const auto& [key, names] : side) seconds += prices_.at(key).predicted;
    return seconds;
  }

  /// Infinite if a part has no record.
  [[nodiscard]] double measured(const Side& side) const {
    double seconds = 0;
    for (const auto& [key, names] : side) seconds += prices_.at(key).recorded.value_or(HUGE_VAL);
    return seconds;
  }

  bool is_better(const Side& after, const Side& before) {
    const double gain = predicted(before) / predicted(after);
    if (gain < kCloseRival && 1 / gain < kCloseRival) {
      for (const Side* side : {&before, &after}) {
        for (const auto& [key, names] : *side) close_.insert(key);
      }
    }
    if (std::isinf(measured(after)) && std::isinf(measured(before))) return gain > kLeastGain;
    return measured(after) < measured(before);
  }

  const Division& by_rule_;
  const sched::Scheduled& scheduled_;
  Side uses_;
  std::vector<Change> changes_;
  std::unordered_map<std::string_view, const Part*> parts_;  ///< This and the next two are by key.
  std::unordered_map<std::string_view, Price> prices_;
  std::set<std::string_view> close_;
};

}  // namespace

Division cheapest_division(const ir::Program& program, const sched::Target& target,
                           const sched::Steps& given, const RecordedSeconds& recorded,
                           const tile::ForEach& for_each) {
  Division by_rule = divide(program, target, given);
  // A part that keeps the pipeline's names has no renaming. It is the whole pipeline.
  if (!target.is_gpu() || !by_rule.given.empty() || by_rule.parts.empty() ||
      by_rule.parts.front().uses.front().empty()) {
    return by_rule;
  }
  const sched::Scheduled scheduled = sched::apply(program, target, by_rule.partitions);
  const Graph graph(scheduled.program);
  std::vector<Division> rivals;
  for (sched::Steps& plan : rival_storage_steps(program, scheduled)) {
    const auto is_same = [&](const Division& it) { return differences(it.storage, plan).empty(); };
    if (Reviser::has_large(differences(by_rule.storage, plan), graph) &&
        std::ranges::none_of(rivals, is_same)) {
      rivals.push_back({.storage = std::move(plan)});
    }
  }
  if (rivals.empty()) return by_rule;
  for_each(rivals.size(), [&](std::size_t n) {
    try {
      rivals[n] = divide_at(program, target, by_rule.partitions, rivals[n].storage);
    } catch (const ScheduleError&) {
      rivals[n] = by_rule;  // The name of a transposed input may be taken, for example.
    }
  });

  Reviser reviser(by_rule, scheduled);
  for (const Division& rival : rivals) reviser.add_changes(rival, graph);
  reviser.find_prices(target, recorded, for_each);
  const sched::Steps plan = reviser.revise();
  Division division = differences(by_rule.storage, plan).empty()
                          ? by_rule
                          : divide_at(program, target, by_rule.partitions, plan);
  reviser.annotate(division);
  return division;
}

}  // namespace tw::autoscheduler
