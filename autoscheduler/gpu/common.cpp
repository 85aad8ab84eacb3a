#include "autoscheduler/gpu/common.h"

#include <algorithm>

#include "schedules/buffers.h"

namespace tw::autoscheduler::gpu {
namespace {

Axes axes_that(const Work& work, bool reduce) {
  Axes axes = work.axes;
  std::erase_if(axes, [&](const Axis& axis) { return axis.reduces != reduce; });
  return axes;
}

double instructions(const ir::Expr& node) {
  using ir::Op;
  const auto* apply = ir::as<ir::Apply>(node);
  if (apply == nullptr || apply->op == Op::narrow) return 0;
  if (apply->op >= Op::sqrt && apply->op <= Op::erf) return 8;
  return apply->op >= Op::floor_div && apply->op <= Op::atan2 ? 20 : 1;
}

}  // namespace

std::int64_t positions(const Axes& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Axes kept_axes(const Work& work) { return axes_that(work, false); }

Axes reduced_axes(const Work& work) { return axes_that(work, true); }

Axes unshared_axes(const Kernel& kernel) {
  Axes axes = kept_axes(kernel.members.front().work);
  std::erase_if(axes, [&](const Axis& axis) { return has_axis(kernel.shared, axis.name); });
  return axes;
}

bool has_axis(const Axes& axes, const std::string& name) {
  return std::ranges::count(axes, name, &Axis::name) != 0;
}

std::int64_t most_positions(const Work& work, const Axes& axes) {
  std::vector<ir::Symbol> symbols = work.definition->axes;
  if (const auto& reduction = work.definition->reduction) {
    symbols.insert(symbols.end(), reduction->axes.begin(), reduction->axes.end());
  }
  ir::Index count = 1;
  for (const ir::Symbol& symbol : symbols) {
    if (has_axis(axes, symbol.name())) count = count * symbol.extent();
  }
  return ir::range_of(count).max;
}

double bytes_moved(const Kernel& kernel) {
  std::set<std::string> touched = {kernel.members.front().work.definition->name};
  for (const Member& member : kernel.members) {
    for (const Access& read : member.work.reads) touched.insert(read.tensor);
  }
  for (std::size_t n = 1; n < kernel.members.size(); ++n) {
    touched.erase(kernel.members[n].work.definition->name);
  }
  double bytes = 0;
  for (const sched::Buffer& buffer : sched::buffers_of(*kernel.scheduled)) {
    if (!touched.contains(buffer.name)) continue;
    bytes += static_cast<double>(typical(kernel.scheduled->program, buffer.elements)) *
             ir::bytes_of(buffer.type);
  }
  return bytes;
}

double instructions(const Work& work) {
  double count = 0;
  for (const ir::Expr& value : work.values) {
    ir::visit(value, [&](const ir::Expr& node) { count += instructions(node); });
  }
  return count;
}

Script& Script::operator<<(const sched::Verb& verb) {
  steps_.push_back({func_, verb});
  return *this;
}

std::string Script::fuse(const Axes& axes) {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis& axis : axes) names.push_back(axis.name);
  if (names.size() == 1) return names.front();
  *this << sched::Fuse{names};
  return sched::fused_name(names);
}

std::string Script::fuse_reduced() {
  Axes axes;
  for (const sched::Leaf& leaf : leaves_) {
    if (leaf.reduces) axes.push_back({leaf.name});
  }
  return fuse(axes);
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
