#include "autoscheduler/gpu/common/common.h"

#include <algorithm>

namespace tw::autoscheduler::gpu {
namespace {

Axes axes_that(const Work& work, bool reduce) {
  Axes axes = work.axes;
  std::erase_if(axes, [&](const Axis& axis) { return axis.reduces != reduce; });
  return axes;
}

/// Repeats the root's steps on the sibling `name`, with compute_with in place of gpu_blocks.
/// `leaves` tracks the sibling's loops, and starts as its kept axes.
void repeat_for(const std::string& name, std::vector<std::string> leaves, const sched::Steps& root,
                sched::Steps& steps) {
  const auto split = [&](const std::string& axis) {
    std::erase(leaves, axis);
    leaves.insert(leaves.end(), {sched::outer_of(axis), sched::inner_of(axis)});
  };
  std::vector<std::string> blocks;
  for (const sched::Step& step : root) {
    const sched::Verb& verb = step.verb;
    const auto* cluster = std::get_if<sched::Cluster>(&verb);
    if (holds_alternative<sched::Persistent>(verb) ||
        holds_alternative<sched::WarpSpecialize>(verb) ||
        (cluster != nullptr && std::ranges::count(blocks, cluster->axis) != 0)) {
      continue;
    }
    if (const auto* grid = std::get_if<sched::GpuBlocks>(&verb)) {
      blocks = grid->axes;
      std::erase_if(leaves, [&](auto& leaf) { return std::ranges::count(blocks, leaf) != 0; });
      leaves.insert(leaves.begin(), blocks.begin(), blocks.end());
      if (leaves.size() > 1) steps.push_back({name, sched::Reorder{leaves}});
      steps.push_back(
          {name, sched::ComputeWith{step.func, blocks.empty() ? "block" : blocks.back()}});
      continue;
    }
    if (const auto* one = std::get_if<sched::Split>(&verb)) split(one->axis);
    if (const auto* tile = std::get_if<sched::Tile>(&verb))
      std::ranges::for_each(tile->axes, split);
    if (const auto* fuse = std::get_if<sched::Fuse>(&verb)) {
      for (const std::string& part : fuse->axes) std::erase(leaves, part);
      leaves.push_back(sched::fused_name(fuse->axes));
    }
    steps.push_back({name, verb});
  }
}

}  // namespace

bool is_marked(const sched::Leaf& leaf) {
  return leaf.unrolled || leaf.vector_width != 0 || leaf.threads != 0 || leaf.warps != 0 ||
         leaf.cluster != 0;
}

std::int64_t positions(const Axes& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Axes kept_axes(const Work& work) { return axes_that(work, false); }

Axes reduced_axes(const Work& work) { return axes_that(work, true); }

Axes unshared_axes(const FusionGroup& kernel) {
  Axes axes = kept_axes(kernel.members.front().work);
  std::erase_if(axes, [&](const Axis& axis) { return has_axis(kernel.shared, axis.name); });
  return axes;
}

bool has_axis(const Axes& axes, const std::string& name) {
  return std::ranges::count(axes, name, &Axis::name) != 0;
}

std::int64_t most_positions(const Axes& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) {
    count =
        axis.most > 0 && count > ir::kUnbounded / axis.most ? ir::kUnbounded : count * axis.most;
  }
  return count;
}

std::vector<std::string> names_of(const Axes& axes) {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis& axis : axes) names.push_back(axis.name);
  return names;
}

Axes in_memory_order(Axes axes, const Access& access) {
  std::ranges::stable_sort(axes, std::greater{}, [&](const Axis& axis) {
    const std::int64_t stride = std::abs(access.stride(axis.name));
    return stride == 0 ? kIrregular : stride;
  });
  return axes;
}

Axes own_axes(const FusionGroup& kernel, const Member& member) {
  Axes axes = kept_axes(member.work);
  std::erase_if(axes, [&](const Axis& axis) {
    const auto is_followed = [&](const Axis& root) {
      return member.follows.at(root.name) == axis.name;
    };
    return axis.most == 1 || std::ranges::any_of(kernel.shared, is_followed);
  });
  return axes;
}

int result_bytes(const FusionGroup& kernel) {
  int bytes = 0;
  for (const Member& member : kernel.members) {
    if (&member != kernel.members.data() && !member.is_beside) continue;
    const Work& work = member.work;
    for (const ir::Expr& value : work.scatter != nullptr ? work.scatter->values : work.values) {
      bytes += ir::bytes_of(value->type);
    }
  }
  return bytes;
}

double bytes_moved(const FusionGroup& kernel) {
  const ir::Program& program = kernel.scheduled->program;
  const Work& root = kernel.members.front().work;
  std::map<std::string, double> touched;
  touched[""] = root.elements() * result_bytes(kernel);
  for (const Member& member : kernel.members) {
    const auto see = [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read == nullptr) return;
      // A gather or a slice loads only the elements that it uses, not the whole tensor.
      const double elements = std::min(elements_in(program, read->tensor),
                                       member.work.elements() * member.work.terms());
      double& bytes = touched[read->tensor];
      bytes = std::max(bytes, elements * ir::bytes_of(node->type));
    };
    for (const ir::Expr& value : member.work.values) ir::visit(value, see);
  }
  for (const Member& member : kernel.members) {
    const Work& work = member.work;
    touched[work.definition->name] =
        member.is_stored_too ? work.elements() * ir::bytes_of(work.values.front()->type) : 0;
  }
  double bytes = 0;
  for (const auto& entry : touched) bytes += entry.second;
  return bytes;
}

double instructions(const Work& work) {
  return arithmetic_in(work.values) + static_cast<double>(work.reads.size());
}

bool has_cut_reduction(const FusionGroup& kernel, const Work& work) {
  const sched::FuncSchedule& schedule = kernel.scheduled->funcs.at(work.definition->name);
  return std::ranges::any_of(schedule.leaves, [](const sched::Leaf& leaf) {
    return leaf.reduces && (leaf.kind != sched::Leaf::Kind::tile || is_marked(leaf));
  });
}

void bring_along(const FusionGroup& kernel, sched::Steps& steps) {
  const sched::Steps root = steps;
  for (const Member& member : kernel.members) {
    if (!member.is_beside) continue;
    repeat_for(member.work.definition->name, names_of(kept_axes(member.work)), root, steps);
  }
}

Script& Script::operator<<(const sched::Verb& verb) {
  steps_.push_back({func_, verb});
  return *this;
}

std::string fuse(sched::Steps& steps, const std::string& func, const Axes& axes) {
  const std::vector<std::string> names = names_of(axes);
  if (names.size() == 1) return names.front();
  sched::add_steps(steps, func, {sched::Fuse{names}});
  return sched::fused_name(names);
}

std::string Script::fuse_reduced(const Axes& axes) {
  const auto is_leaf = [&](const std::string& name) {
    return std::ranges::count(leaves_, name, &sched::Leaf::name) != 0;
  };
  const std::vector<std::string> names = names_of(axes);
  if (std::ranges::all_of(names, is_leaf)) return fuse(axes);
  if (is_leaf(sched::fused_name(names))) return sched::fused_name(names);
  Axes left;
  for (const sched::Leaf& leaf : leaves_) {
    if (leaf.reduces) left.push_back({leaf.name});
  }
  return fuse(left);
}

std::string Script::split(const std::string& axis, std::int64_t factor) {
  *this << sched::Split{axis, factor};
  return sched::outer_of(axis);
}

sched::ComputeAt Script::make_blocks(const std::vector<std::string>& axes) {
  *this << sched::GpuBlocks{axes};
  return {func_, axes.empty() ? "block" : axes.back()};
}

}  // namespace tw::autoscheduler::gpu
