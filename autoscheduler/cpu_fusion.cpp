#include "autoscheduler/cpu_fusion.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/cpu_contraction.h"

namespace tw::autoscheduler::cpu {
namespace {

constexpr double kInstructionsWorthStoring = 12;
constexpr double kLoneResults = 64;
constexpr std::int64_t kTermsPerPart = 16384;
// Fusing must leave this many blocks, unless there is too little work for threads to matter.
constexpr double kFewestBlocks = 4;
constexpr double kLittleWork = 65536;
constexpr double kMostElementsPerBlock = 1 << 18;

std::vector<const ir::Read*> reads_of(const std::vector<ir::Expr>& values,
                                      const std::string& tensor) {
  std::vector<const ir::Read*> reads;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read != nullptr && read->tensor == tensor) reads.push_back(read);
    });
  }
  return reads;
}

double positions(const ir::Program& program, const std::vector<ir::Symbol>& axes) {
  double count = 1;
  for (const ir::Symbol& axis : axes) {
    count *= static_cast<double>(std::max<std::int64_t>(typical(program, axis.extent()), 1));
  }
  return count;
}

bool is_placed_at(const sched::Scheduled& scheduled, const std::string& tensor) {
  const auto found = scheduled.funcs.find(tensor);
  return found != scheduled.funcs.end() && found->second.placement == sched::Placement::at;
}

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

/// `kernel` with `work` as a member, and only the shared axes that it follows too.
Kernel joined(Kernel kernel, const Work& work) {
  Member member{work};
  for (const Axis& axis : kernel.shared) {
    std::set<std::optional<std::string>> found;
    for (const Member& consumer : kernel.members) {
      if (reads_of(consumer.work.values, work.definition->name).empty()) continue;
      found.insert(axis_following(consumer, *work.definition, axis.name));
    }
    if (found.size() != 1) continue;
    if (const auto& own = *found.begin()) member.follows[axis.name] = *own;
  }
  std::erase_if(kernel.shared, [&](const Axis& a) { return !member.follows.contains(a.name); });
  kernel.members.push_back(member);
  return kernel;
}

bool is_worthwhile(const Kernel& before, const Kernel& after) {
  const auto contracts = [&](const Member& m) { return is_contraction(*after.scheduled, m.work); };
  const Work& root = after.members.front().work;
  const Work& added = after.members.back().work;
  if (after.shared.empty()) return false;
  if (std::ranges::any_of(after.members, contracts)) {
    // Only as the epilogue of register tiles, which need every axis to be free for blocking.
    const bool whole = after.shared.size() == root.axes.size() &&
                       added.definition->axes.size() == root.axes.size();
    const auto feeds = [&](const Member& m) {
      return contracts(m) && !reads_of(m.work.values, added.definition->name).empty();
    };
    return whole && std::ranges::none_of(before.members, feeds);
  }
  double blocks = 1;
  for (const Axis& axis : after.shared) blocks *= static_cast<double>(axis.extent);
  const double work = std::max(root.elements() * root.terms(), added.elements() * added.terms());
  return (blocks >= kFewestBlocks || work <= kLittleWork) &&
         added.elements() / blocks <= kMostElementsPerBlock;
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

sched::Steps split_lone_reductions(const sched::Scheduled& scheduled,
                                   const std::set<std::string>& fixed) {
  sched::Steps steps;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    if (!definition.reduction || fixed.contains(definition.name)) continue;
    const Work work = work_of(scheduled, definition);
    const auto outermost = std::ranges::find_if(
        work.axes, [](const Axis& axis) { return axis.reduces && axis.extent > 1; });
    // Results that lie side by side share a vector, and so a thread.
    const bool side_by_side = std::ranges::any_of(work.reads, [&](const Access& read) {
      return std::ranges::any_of(work.axes, [&](const Axis& a) {
        return !a.reduces && a.extent > 1 && read.stride(a.name) == 1;
      });
    });
    if (work.elements() >= (side_by_side ? kLoneResults : kFewestBlocks) ||
        work.terms() < 8 * kTermsPerPart) {
      continue;
    }
    const auto inside = static_cast<std::int64_t>(work.terms()) / outermost->extent;
    sched::add_steps(steps, definition.name,
                     {sched::Split{outermost->name, parts(kTermsPerPart, inside)},
                      sched::Rfactor{sched::outer_of(outermost->name)}});
  }
  return steps;
}

sched::Steps store_reused_funcs(const sched::Scheduled& scheduled,
                                const std::set<std::string>& fixed) {
  const ir::Program& program = scheduled.program;
  sched::Steps steps;
  std::map<std::string, double> evaluations;
  for (const ir::Definition& definition : std::views::reverse(program.definitions)) {
    const double elements = positions(program, definition.axes);
    double count = evaluations[definition.name];
    if (scheduled.funcs.at(definition.name).placement != sched::Placement::inlined) {
      count =
          elements * (definition.reduction ? positions(program, definition.reduction->axes) : 1);
    } else if (!fixed.contains(definition.name) &&
               (count / elements - 1) * instructions(definition.values) >
                   kInstructionsWorthStoring &&
               std::ranges::none_of(work_of(scheduled, definition).reads, [&](const Access& read) {
                 return is_placed_at(scheduled, read.tensor);
               })) {
      count = elements;
      sched::add_steps(steps, definition.name, {sched::ComputeRoot{}});
    }
    for (const std::string& tensor : ir::tensors_read(definition)) {
      evaluations[tensor] +=
          count * static_cast<double>(reads_of(definition.values, tensor).size());
    }
  }
  return steps;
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
      if ((rule != nullptr ? rule : is_worthwhile)(kernels[*home], larger)) {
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

}  // namespace tw::autoscheduler::cpu
