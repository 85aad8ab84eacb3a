#include "autoscheduler/analysis/fusion_groups.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/analysis/side_outputs.h"
#include "dsl/index/analysis.h"
#include "dsl/ir/scans.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/segments.h"

namespace tw::autoscheduler {
namespace {

bool is_unit(const Axis& axis) { return axis.is_constant && axis.extent == 1; }

/// The Funcs that share loops through compute_with, or in whose loops compute_at places another
/// Func. Steps refer to those loops by name, so the planners must not split or fuse them.
std::set<std::string> funcs_with_named_loops(const sched::Scheduled& scheduled) {
  std::set<std::string> pinned;
  for (const auto& [name, func] : scheduled.funcs) {
    if (func.placement == sched::Placement::at) pinned.insert(func.site.func);
    if (func.with) pinned.insert({name, func.with->func});
  }
  return pinned;
}

/// The axis of `producer` that follows the root's axis `shared` in every read by `consumer`, if
/// there is one. With `may_merge`, the index may combine several axes, as 8 * i + j does.
std::optional<std::string> axis_following(const Member& consumer, const ir::Definition& producer,
                                          const std::string& shared, bool may_merge) {
  const auto reads = reads_of(consumer.work.values, producer.name);
  const std::optional<std::string> results = sched::butterfly_axis(producer);
  for (std::size_t d = 0; d < producer.axes.size(); ++d) {
    if (const ir::Cumulative* along = ir::cumulative_of(producer); along && along->dimension == d)
      continue;
    if (producer.axes[d].name() == results) continue;
    const ir::Index& index = reads.front()->indices[d];
    ir::Index extent = producer.axes[d].extent();
    // A consumer may read only a prefix of the producer's axis. Then only that is computed.
    const std::optional<ir::Symbol> alone = index.symbol();
    if (may_merge && alone && alone->is_axis() && ir::proves({index, extent})) {
      extent = alone->extent();
    }
    const auto axes = merged_axes(index, extent);
    const auto is_kept = [&](const ir::Symbol& a) { return !consumer.work.axis(a.name()).reduces; };
    if (axes && (axes->size() == 1 || (may_merge && std::ranges::all_of(*axes, is_kept))) &&
        ir::uses(index, consumer.follows.at(shared)) &&
        std::ranges::all_of(reads, [&](auto* read) { return read->indices[d] == index; })) {
      return producer.axes[d].name();
    }
  }
  return std::nullopt;
}

/// Splits a root axis so that `producer` can follow it: if the root reads producer(c / 8), returns
/// the group with c split by 8. Applies only to a group of one Func, with no reduction.
std::optional<FusionGroup> in_groups(const FusionGroup& kernel, const Work& producer) {
  const Work& root = kernel.members.front().work;
  if (kernel.members.size() > 1 || kernel.grouping || root.definition->reduction ||
      !producer.cumulative.empty() || has_butterflies(kernel))
    return {};
  for (const ir::Index& index : reads_of(root.values, producer.definition->name).front()->indices) {
    for (const ir::Symbol& axis : root.definition->axes) {
      const std::int64_t extent = axis.extent().constant().value_or(0);
      const std::int64_t groups = index.range().max + 1;
      if (groups < 2 || groups >= extent || extent % groups != 0 ||
          index != ir::Index(axis) / (extent / groups)) {
        continue;
      }
      FusionGroup grouped = fusion_group_of(
          *kernel.scheduled,
          with_split(kernel.scheduled->program, root, axis.name(), extent / groups));
      grouped.grouping = {axis.name(), extent / groups};
      return grouped;
    }
  }
  return {};
}

/// The values of `member` over the axes of its definition, as they were before any grouping.
std::vector<ir::Expr> unsplit_values(const FusionGroup& kernel, const Member& member) {
  return kernel.grouping ? sched::inlined_values(*kernel.scheduled, *member.work.definition)
                         : member.work.values;
}

/// Whether the group can store its last member, if that is an output. The planners of scans and
/// butterflies store only their roots. A sum of columns should rather join the member's own kernel.
bool can_store_last(const FusionGroup& kernel) {
  const Member& last = kernel.members.back();
  const auto sums_it = [&](const Member& reader) {
    return reader.work.elements() < last.work.elements() &&
           !reads_of(reader.work.values, last.work.definition->name).empty() &&
           reduces_columns(kernel.scheduled->program, reader.work);
  };
  return !last.is_stored_too ||
         (last.is_whole && !has_cumulative(kernel) && !has_butterflies(kernel) &&
          std::ranges::none_of(kernel.members, sums_it));
}

/// Finds an axis of extent 1 in `member` that follows no root axis yet. Such an axis is simplified
/// out of all indices, so it may be paired with any root axis of extent 1.
std::optional<std::string> free_unit_axis(const Member& member) {
  for (const Axis& own : member.work.axes) {
    const auto is_own = [&](const auto& pair) { return pair.second == own.name; };
    if (is_unit(own) && !own.reduces && own.name != member.work.cumulative &&
        std::ranges::none_of(member.follows, is_own))
      return own.name;
  }
  return std::nullopt;
}

/// Maps each tensor to the stored Funcs that read it. The empty name stands for a reader that is no
/// Func: the pipeline's caller, or the offset of an in-place update.
std::map<std::string, std::set<std::string>> consumers_in(
    const sched::Scheduled& scheduled, const std::map<std::string, Work>& stored) {
  std::map<std::string, std::set<std::string>> consumers;
  for (const auto& [name, work] : stored) {
    for (const Access& read : work.reads) consumers[read.tensor].insert(name);
  }
  for (const ir::Output& output : scheduled.program.outputs) {
    if (!may_be_stored_too(scheduled, *ir::find_definition(scheduled.program, output.func)))
      consumers[output.func].insert("");
    const std::vector<ir::Expr> offsets = sched::inlined_values(
        scheduled, {.values = ir::offsets_of(scheduled.program, output.func)});
    for (const ir::Read* read : reads_in(offsets)) consumers[read->tensor].insert("");
  }
  return consumers;
}

/// Whether `work` reads an input that the pipeline updates in place. Fusing `work` into another
/// kernel could move that read to the wrong side of the update.
bool reads_updated_input(const ir::Program& program, const Work& work) {
  return std::ranges::any_of(program.outputs, [&](const ir::Output& output) {
    return output.update && !reads_of(work.values, output.update->input).empty();
  });
}

}  // namespace

bool may_be_stored_too(const sched::Scheduled& scheduled, const ir::Definition& func) {
  const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
  const ir::Output* output = ir::find_output(scheduled.program, func.name);
  return scheduled.target.is_gpu() && func.values.size() == 1 && !schedule.is_partitioned &&
         !ir::is_state(func) && schedule.multi_launch_state.empty() &&
         !scheduled.shards.contains(func.name) && (output == nullptr || !output->update);
}

FusionGroup fusion_group_of(const sched::Scheduled& scheduled, const Work& root) {
  FusionGroup kernel{.scheduled = &scheduled, .members = {{root}}};
  const std::optional<std::string> results = sched::butterfly_axis(*root.definition);
  for (const Axis& axis : root.axes) {
    if (axis.reduces || axis.name == root.cumulative || axis.name == results) continue;
    kernel.shared.push_back(axis);
    kernel.members[0].follows[axis.name] = axis.name;
  }
  return kernel;
}

bool has_butterflies(const FusionGroup& kernel) {
  return std::ranges::any_of(kernel.members, [](const Member& member) {
    return sched::is_butterfly(*member.work.definition);
  });
}

bool has_results_apart(const Work& work) {
  const std::optional<std::string> results = sched::butterfly_axis(*work.definition);
  return results && *results != work.axes.back().name;
}

FusionGroup with_member(FusionGroup kernel, const Work& work) {
  const bool on_gpu = kernel.scheduled->target.is_gpu();
  if (on_gpu) kernel = in_groups(kernel, work).value_or(kernel);
  const auto reads_all = [&](const Member& consumer) {
    return consumer.is_whole &&
           sched::reads_all_of(*consumer.work.definition, unsplit_values(kernel, consumer),
                               *work.definition);
  };
  Member member{
      .work = work,
      .is_stored_too = ir::find_output(kernel.scheduled->program, work.definition->name) != nullptr,
      .is_whole = std::ranges::any_of(kernel.members, reads_all)};
  for (const Axis& axis : kernel.shared) {
    std::set<std::optional<std::string>> found;
    for (const Member& consumer : kernel.members) {
      if (reads_of(consumer.work.values, work.definition->name).empty()) continue;
      found.insert(is_unit(axis) ? free_unit_axis(member)
                                 : axis_following(consumer, *work.definition, axis.name, on_gpu));
    }
    if (found.size() != 1) continue;
    if (const auto& own = *found.begin()) member.follows[axis.name] = *own;
  }
  std::erase_if(kernel.shared, [&](const Axis& a) { return !member.follows.contains(a.name); });
  kernel.members.push_back(member);
  return kernel;
}

bool has_cumulative(const FusionGroup& kernel) {
  return std::ranges::any_of(kernel.members,
                             [](const Member& member) { return !member.work.cumulative.empty(); });
}

std::set<std::string> funcs_fixed_by(const sched::Steps& steps) {
  std::set<std::string> fixed;
  for (const sched::Step& step : steps) {
    fixed.insert(step.func);
    if (const auto* stage = std::get_if<sched::Stage>(&step.verb)) fixed.insert(stage->operand);
    if (const auto* at = std::get_if<sched::ComputeAt>(&step.verb)) fixed.insert(at->func);
    if (const auto* with = std::get_if<sched::ComputeWith>(&step.verb)) fixed.insert(with->func);
  }
  return fixed;
}

std::vector<FusionGroup> fusion_groups_of(const sched::Scheduled& scheduled,
                                          const std::vector<std::string>& open,
                                          const std::set<std::string>& fixed, FusionRule rule) {
  std::map<std::string, Work> stored;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    if (scheduled.funcs.at(definition.name).placement == sched::Placement::inlined) continue;
    stored.emplace(definition.name, work_of(scheduled, definition));
  }
  // A loop can follow only those bounds that were stored before its kernel started.
  std::set<std::string> bounds;
  for (const Work& work : stored | std::views::values)
    bounds.merge(sched::tensors_in_bounds(*work.definition, work.values));
  const std::set<std::string> pinned = funcs_with_named_loops(scheduled);
  auto consumers = consumers_in(scheduled, stored);
  std::vector<FusionGroup> kernels;
  std::map<std::string, std::size_t> homes;
  for (const std::string& func : std::views::reverse(open)) {
    if (pinned.contains(func)) continue;
    const Work& work = stored.at(func);
    std::set<std::optional<std::size_t>> needed_in;
    for (const std::string& consumer : consumers[func]) {
      needed_in.insert(homes.contains(consumer) ? std::optional(homes.at(consumer)) : std::nullopt);
    }
    const auto home = needed_in.size() == 1 ? *needed_in.begin() : std::nullopt;
    if (home && !fixed.contains(func) && !bounds.contains(func) &&
        !scheduled.funcs.at(func).stays_at_root && !reads_updated_input(scheduled.program, work)) {
      FusionGroup larger = with_member(kernels[*home], work);
      if (can_store_last(larger) && rule(kernels[*home], larger)) {
        kernels[*home] = std::move(larger);
        homes[func] = *home;
        continue;
      }
    }
    homes[func] = kernels.size();
    kernels.push_back(fusion_group_of(scheduled, work));
  }
  std::ranges::reverse(kernels);
  return kernels;
}

}  // namespace tw::autoscheduler
