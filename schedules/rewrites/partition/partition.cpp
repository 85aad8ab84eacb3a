#include "schedules/rewrites/partition/partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "dsl/ir/scans.h"
#include "dsl/transforms/editing.h"
#include "schedules/apply/axis_steps.h"
#include "schedules/rewrites/partition/cases.h"
#include "schedules/rewrites/partition/inlining.h"
#include "schedules/text/spelling.h"

namespace tw::sched {
namespace {

using ir::Expr;
using ir::Index;
using ir::Symbol;

constexpr std::size_t kMostShards = 4096;

bool is_in_a_scan(const ir::Program& program, const std::string& func) {
  return std::ranges::any_of(ir::scans_of(program), [&](auto& scan) { return scan.has(func); });
}

/// The read that `value` copies, looking through conversions that give its bits back.
const ir::Read* copied_read(Expr value) {
  const Type type = value->type;
  while (const auto* apply = ir::as<ir::Apply>(value)) {
    const bool keeps_bits = value->type == type || value->type == ir::arithmetic_type(type);
    if (ir::kind_of(apply->op) != ir::OpKind::conversion || !keeps_bits) return nullptr;
    value = apply->args[0];
  }
  return value->type == type ? ir::as<ir::Read>(value) : nullptr;
}

/// A part of the whole, which later axes may cut further.
struct Portion {
  std::vector<Symbol> axes;
  Expr value;
  std::vector<Index> indices;  ///< Its place in the whole, in terms of `axes`.
  ir::Substitution inverse;    ///< Its axes, in terms of the whole's.
  bool has_phases = false;
};

class Partitioner {
 public:
  Partitioner(Draft& draft, const Step& step, const Partition& verb)
      : draft_(draft), step_(step), verb_(verb), whole_(draft.definition(step)) {}

  void run() {
    std::vector<std::string> names = verb_.axes;
    if (!verb_.together.empty()) names.push_back(verb_.together);
    if (names.empty()) refuse(step_, "name at least one axis.");
    check_distinct(step_, names);
    for (const std::string& name : names) axes_.push_back(axis_named(name));
    std::set<std::string> inlined;
    Portion all{whole_.axes, with_cases_inlined(draft_, whole_.values.front(), axes_, inlined)};
    for (const Symbol& axis : whole_.axes) {
      all.indices.emplace_back(axis);
      all.inverse[axis.name()] = axis;
    }
    const Expr value = cut(all, axes_);
    draft_.definition(step_).values = {value};
    draft_.func(step_).is_partitioned = true;
    drop_if_unread(draft_, inlined);
  }

 private:
  [[nodiscard]] Symbol axis_named(const std::string& name) const {
    const auto found = std::ranges::find(whole_.axes, name, &Symbol::name);
    if (found != whole_.axes.end()) return *found;
    std::vector<std::string> names;
    for (const Symbol& axis : whole_.axes) names.push_back(axis.name());
    refuse(step_,
           fmt::format("{} has no axis {}. {}", whole_.name, name, suggest(name, names, "axes")));
  }

  /// Makes the shards of `portion`, and returns the value that the whole has there.
  Expr cut(const Portion& portion, std::span<const Symbol> axes) {
    if (axes.empty()) return add_shard(portion);
    const Symbol& axis = axes.front();
    std::vector<Case> cases;
    if (axis.name() == verb_.together) {
      const std::int64_t stride = stride_of_phases(portion.value, axis);
      cases = {{0, ir::ceil_div(axis.extent(), stride), stride, stride}};
    } else {
      cases = cases_along(draft_.program(), portion.value, axis);
    }
    if (cases.empty()) cases = {{0, axis.extent()}};  // The axis is empty.
    std::vector<Expr> values;
    values.reserve(cases.size());
    for (const Case& each : cases) {
      values.push_back(cut(narrowed(portion, axis, each), axes.subspan(1)));
    }
    return choice_among(cases, values, axis);
  }

  /// The phase of `each` that has the position `axis`, given that it has it. The gap is invertible
  /// modulo the stride, once both are divided by their common factor.
  static Index phase_at(const Case& each, const Symbol& axis) {
    const std::int64_t common = std::gcd(each.gap, each.stride);
    const std::int64_t period = each.stride / common;
    std::int64_t inverse = 1;
    while (inverse * (each.gap / common) % period != 1 % period) ++inverse;
    return (axis - each.start) / common * inverse % period;
  }

  /// Selects the value of the case that has the position `axis`. Ranges make a balanced tree.
  static Expr choice_among(std::span<const Case> cases, std::span<const Expr> values,
                           const Symbol& axis) {
    if (cases.size() == 1) return values.front();
    const Case& first = cases.front();
    const std::size_t half = first.stride == 1 ? cases.size() / 2 : 1;
    const ir::Conditions is_early =
        first.stride == 1
            ? ir::Conditions{{axis, cases[half].start}}
            : ir::Conditions{{(axis - first.start) % std::gcd(first.gap, first.stride), 1},
                             {phase_at(first, axis), first.phases}};
    return ir::make_masked(is_early, choice_among(cases.first(half), values.first(half), axis),
                           choice_among(cases.subspan(half), values.subspan(half), axis));
  }

  [[nodiscard]] Portion narrowed(Portion portion, const Symbol& axis, const Case& each) const {
    const auto place = std::ranges::find(portion.axes, axis.name(), &Symbol::name);
    const Symbol step = *place = Symbol::axis(axis.name(), each.count);
    Index inverse = axis - each.start;
    std::optional<Symbol> phase;
    if (each.phases > 1) {
      std::string name = axis.name() + "_phase";
      while (portion.inverse.contains(name) || ir::is_taken(draft_.program(), name)) name += '_';
      phase = *portion.axes.insert(place + 1, Symbol::axis(name, each.phases));
      inverse = inverse - (portion.inverse[name] = phase_at(each, axis)) * each.gap;
    }
    const ir::Substitution at = {{axis.name(), each.position(step, phase ? Index(*phase) : 0)}};
    portion.value = specialized(portion.value, at, phase);
    for (Index& index : portion.indices) index = ir::substitute(index, at);
    portion.inverse[axis.name()] = inverse / each.stride;
    portion.has_phases |= each.stride > 1;
    return portion;
  }

  /// The Func of which `portion` is an exact copy, if that Func can be stored in the whole instead.
  [[nodiscard]] const ir::Definition* original_of(const Portion& portion) const {
    const ir::Program& program = draft_.program();
    const ir::Read* read = copied_read(portion.value);
    const ir::Definition* func = read ? ir::find_definition(program, read->tensor) : nullptr;
    const auto is_alike = [](const Symbol& a, const Symbol& b) { return a.extent() == b.extent(); };
    if (func == nullptr || portion.has_phases || func->reduction || func->values.size() > 1 ||
        read->indices != std::vector<Index>(portion.axes.begin(), portion.axes.end()) ||
        !std::ranges::equal(func->axes, portion.axes, is_alike) ||
        ir::find_output(program, func->name) != nullptr ||
        draft_.scheduled.shards.contains(func->name) || is_in_a_scan(program, func->name)) {
      return nullptr;
    }
    const bool stays_elsewhere = !draft_.steps_of<ComputeInline>(func->name).empty() ||
                                 !draft_.steps_of<ComputeAt>(func->name).empty() ||
                                 !draft_.steps_of<ReorderStorage>(func->name).empty();
    return stays_elsewhere ? nullptr : func;
  }

  Expr add_shard(const Portion& portion) {
    if (count_ == kMostShards) {
      refuse(step_, fmt::format("this makes over {} shards. Name fewer axes.", kMostShards));
    }
    ir::Definition shard{.name = fmt::format("{}_shard{}", whole_.name, count_++),
                         .axes = portion.axes,
                         .values = {portion.value},
                         .where = whole_.where};
    if (const ir::Definition* original = original_of(portion)) {
      shard = *original;
      draft_.place(shard.name, ComputeRoot{}, step_.where);
    } else {
      draft_.add_func(step_, shard, whole_.name);
    }
    ir::Substitution renamed;
    std::vector<Index> inverse;
    for (std::size_t d = 0; d < shard.axes.size(); ++d) {
      renamed[portion.axes[d].name()] = shard.axes[d];
      inverse.push_back(portion.inverse.at(portion.axes[d].name()));
    }
    Shard& view = draft_.scheduled.shards[shard.name] = {whole_.name, portion.indices};
    for (Index& index : view.indices) index = ir::substitute(index, renamed);
    return ir::read_of(shard, inverse);
  }

  Draft& draft_;
  const Step& step_;
  const Partition& verb_;
  ir::Definition whole_;
  std::vector<Symbol> axes_;
  std::size_t count_ = 0;
};

void check_can_partition(Draft& draft, const Step& step) {
  const ir::Definition& func = draft.definition(step);
  const ir::Output* output = ir::find_output(draft.program(), func.name);
  if (func.reduction || func.values.size() > 1) {
    refuse(step, func.name + " is a reduction or a tuple. Partition the Func that reads it.");
  }
  if ((output != nullptr && output->update) || is_in_a_scan(draft.program(), func.name)) {
    refuse(step, "an update in place, or a step of a scan, has no shards. Remove this step.");
  }
}

}  // namespace

void perform(Draft& draft, const Step& step, const Partition& verb) {
  check_can_partition(draft, step);
  Partitioner(draft, step, verb).run();
  lay_out_shards(draft, step.func);
}

// A shard has the axes of its whole, and after any of them an axis of phases. Those two are the
// only axes of the shard that the whole's index along that dimension uses.
void lay_out_shards(Draft& draft, const std::string& whole) {
  if (!draft.scheduled.funcs.at(whole).is_partitioned) return;
  const ir::Definition& outer = *ir::find_definition(draft.program(), whole);
  for (const auto& [name, shard] : draft.scheduled.shards) {
    if (shard.whole != whole) continue;
    ir::Definition& func = draft.definition({name});
    std::vector<std::vector<int>> dimensions;  // The shard's, for each of the whole's.
    for (int d = 0; d < std::ssize(func.axes); ++d) {
      const std::size_t known = dimensions.size();
      if (known == 0 || !ir::uses(shard.indices[known - 1], func.axes[d].name())) {
        dimensions.emplace_back();
      }
      dimensions.back().push_back(d);
    }
    func.storage_order.clear();
    for (const int d : outer.storage_order) {
      std::ranges::copy(dimensions.at(d), std::back_inserter(func.storage_order));
    }
    lay_out_shards(draft, name);
  }
}

void check_respects_shards(const Draft& draft, const Step& step) {
  const bool lays_out = std::holds_alternative<ReorderStorage>(step.verb);
  const auto shard = draft.scheduled.shards.find(step.func);
  if (lays_out && shard != draft.scheduled.shards.end()) {
    refuse(step, fmt::format("{} is stored inside {}. Put this step on that Func.", step.func,
                             shard->second.whole));
  }
  const std::vector<const Step*> partitions = draft.steps_of<Partition>(step.func);
  if (partitions.empty() || partitions.front() == &step || lays_out ||
      std::holds_alternative<ComputeRoot>(step.verb)) {
    return;
  }
  refuse(step, fmt::format("{} is partitioned, so it has no loops and stays at root. Put this "
                           "step on one of its shards.",
                           step.func));
}

void check_shards_are_stored(const Draft& draft) {
  for (const auto& [name, shard] : draft.scheduled.shards) {
    const auto func = draft.scheduled.funcs.find(name);
    if (func != draft.scheduled.funcs.end() && func->second.placement == Placement::root) continue;
    refuse(*draft.steps_of<Partition>(shard.whole).front(),
           fmt::format("its shard {} must stay at root. Remove the step that moves it.", name));
  }
}

}  // namespace tw::sched
