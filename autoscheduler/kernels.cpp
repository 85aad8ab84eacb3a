#include "autoscheduler/kernels.h"

#include <algorithm>
#include <ranges>

namespace tw::autoscheduler {
namespace {

bool is_unit(const Axis& axis) { return axis.is_constant && axis.extent == 1; }

/// Whether other Funcs are placed by the names of this one's loops, which must then stay.
bool hosts_funcs(const sched::Scheduled& scheduled, const std::string& func) {
  return std::ranges::any_of(scheduled.funcs, [&](const auto& entry) {
    const sched::FuncSchedule& other = entry.second;
    return (other.placement == sched::Placement::at && other.site.func == func) ||
           (other.with && (other.with->func == func || entry.first == func));
  });
}

/// The axis of `producer` that every read by `consumer` gives the root's axis `shared`.
std::optional<std::string> axis_following(const Member& consumer, const ir::Definition& producer,
                                          const std::string& shared) {
  const auto reads = reads_of(consumer.work.values, producer.name);
  for (std::size_t d = 0; d < producer.axes.size(); ++d) {
    const bool follows = std::ranges::all_of(reads, [&](const ir::Read* read) {
      const auto symbol = read->indices[d].symbol();
      return symbol && symbol->name() == consumer.follows.at(shared) &&
             symbol->extent() == producer.axes[d].extent();
    });
    if (follows) return producer.axes[d].name();
  }
  return std::nullopt;
}

/// An axis of extent 1 vanishes from all indices, so any such axis of `member` that is still free
/// can follow one of the root's.
std::optional<std::string> free_unit_axis(const Member& member) {
  for (const Axis& own : member.work.axes) {
    const auto is_own = [&](const auto& pair) { return pair.second == own.name; };
    if (is_unit(own) && !own.reduces && std::ranges::none_of(member.follows, is_own))
      return own.name;
  }
  return std::nullopt;
}

/// `kernel` with `work` as a member, and only the shared axes that it follows too.
Kernel joined(Kernel kernel, const Work& work) {
  Member member{work};
  for (const Axis& axis : kernel.shared) {
    std::set<std::optional<std::string>> found;
    for (const Member& consumer : kernel.members) {
      if (reads_of(consumer.work.values, work.definition->name).empty()) continue;
      found.insert(is_unit(axis) ? free_unit_axis(member)
                                 : axis_following(consumer, *work.definition, axis.name));
    }
    if (found.size() != 1) continue;
    if (const auto& own = *found.begin()) member.follows[axis.name] = *own;
  }
  std::erase_if(kernel.shared, [&](const Axis& a) { return !member.follows.contains(a.name); });
  kernel.members.push_back(member);
  return kernel;
}

/// The stored Funcs that need `func`, and an empty name if the caller or an update's offset does.
std::set<std::string> consumers_of(const sched::Scheduled& scheduled,
                                   const std::map<std::string, Work>& stored,
                                   const std::string& func) {
  std::set<std::string> consumers;
  for (const auto& [name, work] : stored) {
    if (!reads_of(work.values, func).empty()) consumers.insert(name);
  }
  for (const ir::Output& output : scheduled.program.outputs) {
    if (output.func == func) consumers.insert("");
    if (!output.update) continue;
    for (const ir::Index& offset : output.update->offsets) {
      const ir::Definition probe{.values = {ir::make_index_value(offset)}};
      if (!reads_of(sched::inlined_values(scheduled, probe), func).empty()) consumers.insert("");
    }
  }
  return consumers;
}

/// Whether `work` must run before or after an update in place, which fusing could upset.
bool reads_updated_input(const ir::Program& program, const Work& work) {
  return std::ranges::any_of(program.outputs, [&](const ir::Output& output) {
    return output.update && !reads_of(work.values, output.update->input).empty();
  });
}

}  // namespace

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

std::vector<Kernel> kernels_of(const sched::Scheduled& scheduled,
                               const std::vector<std::string>& open,
                               const std::set<std::string>& fixed, FusionRule rule) {
  std::map<std::string, Work> stored;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    if (scheduled.funcs.at(definition.name).placement == sched::Placement::inlined) continue;
    stored.emplace(definition.name, work_of(scheduled, definition));
  }
  std::vector<Kernel> kernels;
  std::map<std::string, std::size_t> homes;
  for (const std::string& func : std::views::reverse(open)) {
    if (hosts_funcs(scheduled, func)) continue;
    const Work& work = stored.at(func);
    std::set<std::optional<std::size_t>> needed_in;
    for (const std::string& consumer : consumers_of(scheduled, stored, func)) {
      needed_in.insert(homes.contains(consumer) ? std::optional(homes.at(consumer)) : std::nullopt);
    }
    const auto home = needed_in.size() == 1 ? *needed_in.begin() : std::nullopt;
    if (home && !fixed.contains(func) && !reads_updated_input(scheduled.program, work)) {
      Kernel larger = joined(kernels[*home], work);
      if (rule(kernels[*home], larger)) {
        kernels[*home] = std::move(larger);
        homes[func] = *home;
        continue;
      }
    }
    Kernel kernel{.scheduled = &scheduled, .members = {{work}}};
    for (const Axis& axis : work.axes) {
      if (axis.reduces) continue;
      kernel.shared.push_back(axis);
      kernel.members[0].follows[axis.name] = axis.name;
    }
    homes[func] = kernels.size();
    kernels.push_back(std::move(kernel));
  }
  std::ranges::reverse(kernels);
  return kernels;
}

}  // namespace tw::autoscheduler
