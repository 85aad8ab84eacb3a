#include "autoscheduler/cpu/loops.h"

#include <algorithm>

#include "schedules/apply/apply.h"

namespace tw::autoscheduler::cpu {

double task_count(const FusionGroup& kernel, const Block& block) {
  double count = 1;
  for (const auto& [name, size] : block) {
    count *= static_cast<double>(ceil_div(kernel.members[0].work.axis(name).extent, size));
  }
  return count;
}

std::string task_leaf_of(const std::vector<std::string>& outer) {
  if (outer.empty()) return "";
  return outer.size() == 1 ? outer[0] : sched::fused_name(outer);
}

TaskLoops::TaskLoops(const FusionGroup& kernel, const Member& member, const Block& block) {
  const ir::Definition& definition = *member.work.definition;
  for (const ir::Symbol& axis : definition.axes) written_order_.push_back(axis.name());
  for (const Axis& axis : member.work.axes) {
    if (axis.reduces) written_order_.push_back(axis.name);
  }
  Block own;
  for (const auto& [axis, size] : block) own[member.follows.at(axis)] = size;
  const bool is_root = &member == kernel.members.data();
  for (Axis axis : member.work.axes) {
    const auto size = own.find(axis.name);
    if (size != own.end() && is_root) {
      is_parallel_ |= !axis.is_constant || size->second < axis.extent;
      if (size->second == 1) {
        outer_.push_back(axis.name);
        continue;
      }
      cut(axis, size->second);
    } else if (size != own.end()) {
      if (cut_axis_.empty()) cut_axis_ = axis.name;
      axis.extent = axis.is_constant ? std::min(axis.extent, size->second) : size->second;
      axis.is_constant = true;
    }
    axes_.push_back(axis);
  }
}

void TaskLoops::cut(Axis& axis, std::int64_t size) {
  const auto [outer, inner] = split(axis.name, size);
  outer_.push_back(outer);
  leaves_[axis.name] = inner;
  axis.extent = size;
  axis.is_constant = true;
}

std::string TaskLoops::leaf(const std::string& axis) const {
  const auto found = leaves_.find(axis);
  return found != leaves_.end() ? found->second : axis;
}

std::string TaskLoops::outermost() {
  if (outer_.empty() && !cut_axis_.empty()) {
    // A split by the block's own extent gives a loop that runs once.
    Axis& axis = *std::ranges::find(axes_, cut_axis_, &Axis::name);
    if (axis.extent > 1) {
      cut(axis, axis.extent);
    } else {
      outer_.push_back(cut_axis_);
      std::erase_if(axes_, [&](const Axis& a) { return a.name == cut_axis_; });
    }
  }
  return task_leaf();
}

std::pair<std::string, std::string> TaskLoops::split(const std::string& leaf, std::int64_t factor) {
  verbs_.emplace_back(sched::Split{leaf, factor});
  const auto position = std::ranges::find(written_order_, leaf);
  *position = sched::inner_of(leaf);
  written_order_.insert(position, sched::outer_of(leaf));
  return {sched::outer_of(leaf), sched::inner_of(leaf)};
}

void TaskLoops::finish(const std::vector<std::string>& order,
                       const std::vector<sched::Verb>& then) {
  std::vector<std::string> all = outer_;
  all.insert(all.end(), order.begin(), order.end());
  if (all != written_order_) verbs_.emplace_back(sched::Reorder{all});
  if (outer_.size() > 1) verbs_.emplace_back(sched::Fuse{outer_});
  if (is_parallel_) verbs_.emplace_back(sched::Parallel{task_leaf()});
  verbs_.insert(verbs_.end(), then.begin(), then.end());
}

sched::Steps kernel_steps(const FusionGroup& kernel, const Block& block,
                          const std::function<void(const Member&, TaskLoops&)>& arrange) {
  sched::Steps steps;
  std::optional<sched::ComputeAt> site;
  for (const Member& member : kernel.members) {
    const std::string& name = member.work.definition->name;
    TaskLoops loops(kernel, member, block);
    arrange(member, loops);
    if (site) sched::add_steps(steps, name, {*site});
    sched::add_steps(steps, name, loops.verbs());
    if (!site) site = sched::ComputeAt{name, loops.task_leaf()};
  }
  return steps;
}

bool is_accepted(const ir::Program& program, const sched::Target& target,
                 const sched::Steps& steps) {
  try {
    (void)sched::apply(program, target, steps);
    return true;
  } catch (const ScheduleError&) {
    return false;
  }
}

std::vector<std::string> operands_reaching(const sched::Scheduled& scheduled,
                                           const ir::Definition& func,
                                           const std::vector<Access>& tensors) {
  std::vector<std::string> operands = ir::tensors_read(func);
  std::erase_if(operands, [&](const std::string& operand) {
    if (std::ranges::find(tensors, operand, &Access::tensor) != tensors.end()) return false;
    const ir::Definition* producer = ir::find_definition(scheduled.program, operand);
    return producer == nullptr ||
           scheduled.funcs.at(operand).placement != sched::Placement::inlined ||
           operands_reaching(scheduled, *producer, tensors).empty();
  });
  return operands;
}

}  // namespace tw::autoscheduler::cpu
