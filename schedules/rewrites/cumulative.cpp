#include "schedules/rewrites/cumulative.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/editing.h"
#include "schedules/analysis/gathers.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/scan_items.h"
#include "schedules/apply/axis_steps.h"
#include "schedules/rewrites/rewrites.h"

namespace tw::sched {
namespace {

std::vector<ir::Expr> components_of(const ir::Definition& func, const ir::Substitution& at) {
  std::vector<ir::Index> indices;
  indices.reserve(func.axes.size());
  for (const ir::Symbol& axis : func.axes) {
    indices.push_back(at.contains(axis.name()) ? at.at(axis.name()) : axis);
  }
  std::vector<ir::Expr> reads;
  reads.reserve(func.values.size());
  for (int n = 0; n < std::ssize(func.values); ++n) reads.push_back(ir::read_of(func, indices, n));
  return reads;
}

class ScanFactoring {
 public:
  ScanFactoring(Draft& draft, const Step& step, const Rfactor& verb)
      : draft_(draft),
        step_(step),
        whole_(draft.definition(step)),
        cumulative_(*ir::cumulative_of(whole_)),
        along_(whole_.axes[cumulative_.dimension]),
        split_(checked_split(verb)),
        part_(new_axis(split_.outer, ir::ceil_div(along_.extent(), split_.factor))),
        within_(new_axis(split_.inner, split_.factor)) {}

  void run(const std::string& partial_name) {
    const ir::Definition partial = partial_scan(partial_name);
    const ir::Definition totals = totals_of(partial);
    ir::Definition carried = totals;
    carried.name = whole_.name + "_carried";
    carried.values = components_of(totals, {});
    carried.reduction = {{}, combiner(), ir::Cumulative{.exclusive = true}};
    for (const ir::Definition& added : {partial, totals, carried})
      draft_.add_func(step_, added, whole_.name);

    const ir::Substitution at = {{part_.name(), ir::Index(along_) / split_.factor},
                                 {within_.name(), ir::Index(along_) % split_.factor}};
    ir::Definition& result = draft_.definition(step_);
    result.values = ir::combine(combiner(), components_of(carried, at), components_of(partial, at));
    result.reduction.reset();
    // The Func is elementwise now, and so is inlined unless a step places it.
    if (!draft_.is_inlined(whole_.name)) return;
    if (funcs_that_check_gathers(draft_.program()).contains(whole_.name)) {
      return draft_.place(whole_.name, ComputeRoot{}, step_.where);
    }
    draft_.func(step_) = draft_.fresh_schedule(result);
  }

 private:
  [[nodiscard]] const ir::Combiner& combiner() const { return whole_.reduction->combiner; }

  [[nodiscard]] AxisSplit checked_split(const Rfactor& verb) const {
    (void)draft_.leaf(step_, verb.axis);
    if (draft_.func(step_).chaining) refuse(step_, "look_back chains the parts already.");
    for (const AxisRelation& relation : draft_.func(step_).relations) {
      const auto* split = std::get_if<AxisSplit>(&relation);
      if (split != nullptr && split->parent == along_.name() && split->outer == verb.axis)
        return *split;
    }
    refuse(step_, fmt::format("{0} is cumulative along {1}, so only that axis can be cut in parts. "
                              "Write split({1}, n).rfactor({1}.outer).",
                              whole_.name, along_.name()));
  }

  [[nodiscard]] ir::Symbol new_axis(const std::string& leaf, const ir::Index& extent) const {
    const std::string name = plain_name(leaf);
    if (std::ranges::count(whole_.axes, name, &ir::Symbol::name) != 0) {
      refuse(step_, fmt::format("{} becomes {}, but that name is taken. Rename one.", leaf, name));
    }
    return ir::Symbol::axis(name, extent);
  }

  [[nodiscard]] ir::Definition partial_scan(const std::string& name) const {
    // Seen as a reduction over its axis, the Func has its tail masked as any other rfactor has.
    ir::Definition reduction = whole_;
    reduction.axes.erase(reduction.axes.begin() + dimension());
    reduction.reduction = {{along_}, combiner()};
    const Factoring factoring{
        reduction, {split_}, {{split_.outer, part_}, {split_.inner, within_}}};
    ir::Definition partial{.name = name,
                           .axes = whole_.axes,
                           .values = partial_values(draft_, factoring),
                           .reduction = whole_.reduction,
                           .where = step_.where};
    partial.axes[dimension()] = within_;
    partial.axes.insert(partial.axes.begin(), part_);
    ++partial.reduction->cumulative->dimension;
    for (const int d : whole_.storage_order) {
      if (d == dimension()) partial.storage_order.push_back(0);
      partial.storage_order.push_back(d + 1);
    }
    return partial;
  }

  [[nodiscard]] ir::Definition totals_of(const ir::Definition& partial) const {
    ir::Definition totals = partial;
    totals.name = whole_.name + "_totals";
    const int gone = dimension() + 1;
    totals.axes.erase(totals.axes.begin() + gone);
    std::erase(totals.storage_order, gone);
    for (int& d : totals.storage_order) d -= d > gone ? 1 : 0;
    totals.reduction = {{within_}, combiner()};
    if (combiner().kind != ir::Combiner::Kind::custom) return totals;

    const ir::Substitution last = {{within_.name(), split_.factor - 1}};
    totals.reduction.reset();
    for (ir::Expr& value : totals.values) value = ir::substitute(value, last);
    totals.values = cumulative_.exclusive
                        ? ir::combine(combiner(), components_of(partial, last), totals.values)
                        : components_of(partial, last);
    return totals;
  }

  [[nodiscard]] int dimension() const { return static_cast<int>(cumulative_.dimension); }

  Draft& draft_;
  const Step& step_;
  const ir::Definition whole_;
  const ir::Cumulative cumulative_;
  const ir::Symbol along_;
  const AxisSplit split_;
  const ir::Symbol part_;
  const ir::Symbol within_;
};

}  // namespace

void factor_scan(Draft& draft, const Step& step, const Rfactor& verb) {
  ScanFactoring(draft, step, verb).run(verb.into.empty() ? step.func + "_partial" : verb.into);
}

void perform(Draft& draft, const Step& step, const LookBack& verb) {
  constexpr std::int64_t kLongestSpan = 1 << 20;
  constexpr std::int64_t kClearedByABlock = 2048;
  const ir::Definition& func = draft.definition(step);
  const ir::Cumulative* cumulative = ir::cumulative_of(func);
  if (cumulative == nullptr) {
    refuse(step, step.func + " is not cumulative. Put this step on a Func such as a cumsum.");
  }
  if (draft.func(step).chaining) refuse(step, "it looks back already. Keep one of the two steps.");
  const int span = checked_count(step, verb.span, kLongestSpan, "the length of a tile");
  ir::Index words = words_of(func.reduction->combiner);
  for (std::size_t d = 0; d < func.axes.size(); ++d) {
    words = words * ir::ceil_div(func.axes[d].extent(), d == cumulative->dimension ? span : 1);
  }
  const std::string totals = ir::unused_name(draft.program(), step.func + "_totals");
  const std::string word = ir::unused_name(draft.program(), "word");
  draft.add_func(step,
                 {.name = totals,
                  .axes = {ir::Symbol::axis(word, words + 1)},
                  .values = {ir::make_integer(Type::i64, 0)},
                  .storage_order = {0},
                  .where = step.where},
                 step.func);
  const Step clearing{totals, verb, step.where};
  perform(draft, clearing, Split{word, kClearedByABlock});
  perform(draft, clearing, GpuBlocks{{outer_of(word)}});
  draft.func(step).chaining = Chaining{totals, span, step.where};
}

}  // namespace tw::sched
